/* Reads folded stacks: pybpf's, py-spy's, FlameGraph's, profiling.sampling's and Austin's. */
#include <ctype.h>
#include <string.h>

#include "aggregate/sum.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "format/read.h"

#define QUOTED_MAX 60

/* Part of the input. */
struct span {
	const char *at, *end;
};

struct known_frame {
	struct span text;
	uint32_t id;
};

struct reader {
	const struct input *input;
	struct profile *profile;
	struct error *error;
	size_t line_number;

	/* Austin and profiling.sampling spell a frame file:function:line, and so apart. */
	struct table known[2];
	VEC(uint32_t) stack;
	bool austin, rounded;
	size_t stacks, two_counts;
	struct span owner; /* the last line's process and thread, and their labels */
	uint32_t owner_labels, no_labels;
};

static size_t span_size(struct span span)
{
	return span.end - span.at;
}

static bool span_take(struct span *span, const char *prefix)
{
	size_t length = strlen(prefix);

	if (span_size(*span) < length || memcmp(span->at, prefix, length))
		return false;
	span->at += length;
	return true;
}

/* A number too large stops at SUM_TOTAL_MAX. */
static bool span_take_number(struct span *span, uint64_t *number)
{
	const char *start = span->at;

	for (*number = 0; span->at < span->end && isdigit((unsigned char)*span->at); span->at++)
		*number = *number > SUM_TOTAL_MAX / 10 ? SUM_TOTAL_MAX
						       : *number * 10 + (*span->at - '0');
	return span->at > start;
}

static bool spans_equal(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return span_size(*a) == span_size(*b) && !memcmp(a->at, b->at, span_size(*a));
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static struct span span_trim(struct span span)
{
	while (span.at < span.end && is_blank(*span.at))
		span.at++;
	while (span.at < span.end && is_blank(span.end[-1]))
		span.end--;
	return span;
}

static bool cut_suffix(char *text, const char *suffix)
{
	if (!text_ends_with(text, suffix) || !strcmp(text, suffix))
		return false;
	text[strlen(text) - strlen(suffix)] = '\0';
	return true;
}

/* Only what will be written back the same is taken for a line. */
static uint32_t cut_line(char *text)
{
	char *colon = strrchr(text, ':');
	uint64_t line;

	if (!colon || colon == text || colon[1] == '0' ||
	    !text_to_number(colon + 1, 1, UINT32_MAX, &line))
		return 0;
	*colon = '\0';
	return line;
}

/* Names and files may both hold brackets, so the last one is followed back to its partner. */
static char *cut_file(char *text)
{
	size_t length = strlen(text), open = 0;

	if (text[length - 1] != ')')
		return NULL;
	for (size_t at = length - 1; at >= 2; at--) {
		open += (text[at] == ')') - (text[at] == '(');
		if (open)
			continue;
		if (text[at - 1] != ' ' || at + 2 == length)
			return NULL;
		text[at - 1] = text[length - 1] = '\0';
		return text + at + 1;
	}
	return NULL;
}

/* "name (file:line)_[j]". The frame points into `text`. */
static struct frame parse_frame(char *text)
{
	struct frame frame = { .name = text, .kind = FRAME_MARKER };
	char *file;

	if (cut_suffix(text, "_[k]"))
		return (struct frame){ .name = text, .kind = FRAME_KERNEL };
	if (cut_suffix(text, "_[j]"))
		frame.flags = FRAME_JIT;
	else if (cut_suffix(text, "_[i]"))
		frame.flags = FRAME_JIT | FRAME_INLINED;
	if ((*text == '[' && text_ends_with(text, "]")) || text_starts_with(text, "thread (") ||
	    (text_starts_with(text, "process ") && text_ends_with(text, "\"")))
		return frame;
	frame.file = file = cut_file(text);
	/* Line 0 means none, and must not make another file of it. */
	if (file && !cut_suffix(file, ":0"))
		frame.line = cut_line(file);
	frame.kind = frame_kind_of_file(file);
	/* A script need not have an extension, but a library has no lines. */
	if (frame.line && !strchr(text_basename(file), '.'))
		frame.kind = FRAME_PYTHON;
	return frame;
}

/* "file:name:line". A C++ name has colons of its own, in pairs. */
static struct frame parse_colon_frame(char *text)
{
	struct frame frame = { .name = text, .kind = FRAME_MARKER };
	char *colon;

	if (!strcmp(text, ":GC:") || !strcmp(text, "<GC>"))
		return frame_collector;
	if (!strcmp(text, ":INVALID:"))
		return frame_unknown;
	if (!strcmp(text, "<native>"))
		return (struct frame){ .name = text, .kind = FRAME_NATIVE };
	frame.line = cut_line(text);
	if (!frame.line && !cut_suffix(text, ":0") && !cut_suffix(text, ":-1"))
		return parse_frame(text);
	colon = strstr(text, "::");
	colon = memrchr(text, ':', colon ? (size_t)(colon - text) : strlen(text));
	if (colon && colon[1]) {
		*colon = '\0';
		frame.name = colon + 1;
		frame.file = *text ? text : NULL;
	}
	frame.kind = frame.line && frame.file && !strstr(text, ".so") ? FRAME_PYTHON : FRAME_NATIVE;
	return frame;
}

static uint32_t frame_id(struct reader *reader, struct span text, bool colons)
{
	uint64_t hash = hash_bytes(text.at, span_size(text), 0);
	struct known_frame *known = table_find(&reader->known[colons], hash, spans_equal, &text);
	struct known_frame fresh = { .text = text };
	struct frame frame;
	char *printable, *subject;

	if (known)
		return known->id;
	printable = text_printable_bytes(text.at, span_size(text));
	frame = colons ? parse_colon_frame(printable) : parse_frame(printable);
	subject = frame_restore_marker(&frame);
	fresh.id = profile_put_frame(reader->profile, &frame);
	free(subject);
	free(printable);
	if (reader->known[colons].count < PROFILE_FRAMES_MAX)
		table_insert(&reader->known[colons], hash, xmemdup(&fresh, sizeof(fresh)));
	return fresh.id;
}

/* Takes Austin's "P12;T0:34" or profiling.sampling's "tid:34" off the front, as labels. */
static bool take_owner(struct reader *reader, struct span *stack)
{
	uint64_t pid = 0, tid = 0, interpreter = 0;
	struct span rest = *stack, owner = *stack;
	struct labels labels = { 0 };

	if (span_take(&rest, "P") && span_take_number(&rest, &pid) && span_take(&rest, ";T")) {
		if (span_take_number(&rest, &tid) && span_take(&rest, ":")) {
			interpreter = tid;
			span_take_number(&rest, &tid);
		}
		/* Older releases give the thread in hexadecimal, which is no kernel's id. */
		for (; rest.at < rest.end && isxdigit((unsigned char)*rest.at); rest.at++)
			tid = 0;
	} else if (rest.at != stack->at || !span_take(&rest, "tid:") ||
		   !span_take_number(&rest, &tid)) {
		return false;
	}
	if (rest.at < rest.end && *rest.at != ';')
		return false;
	owner.end = stack->at = rest.at;
	if (reader->owner.at && spans_equal(&owner, &reader->owner))
		return true;
	if (pid)
		labels_set_number(&labels, LABEL_PID, pid);
	if (tid)
		labels_set_number(&labels, LABEL_TID, tid);
	if (interpreter)
		labels_set_number(&labels, LABEL_INTERPRETER, interpreter);
	reader->owner = owner;
	reader->owner_labels = profile_put_labels(reader->profile, &labels);
	labels_release(&labels);
	return true;
}

static int line_fail(const struct reader *reader, const char *problem, const char *remedy)
{
	return error_set(reader->error, -EBADMSG, "%s, line %zu: %s\n%s", reader->input->name,
			 reader->line_number, problem, remedy);
}

static int line_malformed(const struct reader *reader, struct span line)
{
	size_t shown = MIN(span_size(line), QUOTED_MAX);
	char *tail = text_printable_bytes(line.end - shown, shown);
	char *problem = xasprintf("'%s%s' does not end in a count",
				  shown < span_size(line) ? "..." : "", tail);
	int result =
		line_fail(reader, problem,
			  "A folded stack is frames joined by ';', a space and a whole number, "
			  "as in 'main;work 12'.");

	free(tail);
	free(problem);
	return result;
}

static int add_stack(struct reader *reader, struct span stack, uint64_t count)
{
	bool colons = take_owner(reader, &stack);
	struct profile_entry entry = { .count = count };

	if (count >= SUM_TOTAL_MAX - profile_total(reader->profile))
		return line_fail(reader, "the count takes the total past 2^62",
				 "Check that it is real.");
	reader->stack.count = 0;
	while (stack.at < stack.end) {
		const char *semicolon = memrchr(stack.at, ';', span_size(stack));
		struct span frame = { semicolon ? semicolon + 1 : stack.at, stack.end };

		stack.end = semicolon ? semicolon : stack.at;
		if (!span_size(frame))
			continue;
		if (span_size(frame) > READ_NAME_MAX)
			return line_fail(reader, "a frame is over the limit of 64 KiB",
					 "Shorten it.");
		if (reader->stack.count == READ_DEPTH_MAX)
			return line_fail(reader,
					 "the stack is deeper than the limit of 65536 frames",
					 "Shorten it, or take the line out.");
		vec_push(&reader->stack, frame_id(reader, frame, colons));
	}
	entry.frames = reader->stack.items;
	entry.depth = reader->stack.count;
	entry.labels = colons ? reader->owner_labels : reader->no_labels;
	profile_put_entry(reader->profile, &entry);
	return 0;
}

static void read_comment(struct reader *reader, struct span line)
{
	static const char *const units[][3] = {
		{ "# mode: wall", "wall", "microseconds" },
		{ "# mode: full", "wall", "microseconds" },
		{ "# mode: cpu", "cpu", "microseconds" },
		{ "# mode: memory", "alloc_space", "bytes" },
	};
	struct profile_info *info = profile_info(reader->profile);
	uint64_t duration;

	reader->austin |= span_take(&line, "# austin:");
	if (!reader->austin)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (!*info->measure.name && span_take(&line, units[i][0]))
			info->measure = measure_of_type(units[i][1], units[i][2]);
	if (span_take(&line, "# duration: ") && span_take_number(&line, &duration) &&
	    duration < SUM_TOTAL_MAX / NS_PER_US)
		info->duration_ns = duration * NS_PER_US;
}

static bool parse_count(struct reader *reader, struct span word, uint64_t *count)
{
	/* In Austin's memory mode, what is freed is negative. */
	bool freed = reader->austin && span_take(&word, "-");
	uint64_t fraction;

	if (!span_take_number(&word, count))
		return false;
	if (freed)
		*count = 0;
	/* Its full mode gives time, idleness and memory. */
	if (reader->austin && span_take(&word, ","))
		return true;
	/* Some of FlameGraph's scripts write fractions. */
	if (span_take(&word, ".")) {
		*count += word.at < word.end && *word.at >= '5';
		span_take_number(&word, &fraction);
		reader->rounded |= fraction != 0;
	}
	return word.at == word.end;
}

static bool ends_in_number(struct span stack)
{
	const char *at = stack.end;

	while (at > stack.at && isdigit((unsigned char)at[-1]))
		at--;
	return at < stack.end && at > stack.at && is_blank(at[-1]);
}

static int read_line(struct reader *reader, struct span raw)
{
	struct span line, word, stack;
	uint64_t count;

	/* Files that were joined have a byte-order mark wherever one began. */
	span_take(&raw, "\xef\xbb\xbf");
	line = span_trim(raw);
	if (!span_size(line))
		return 0;
	for (word = (struct span){ line.end, line.end };
	     word.at > line.at && !is_blank(word.at[-1]);)
		word.at--;
	stack = span_trim((struct span){ line.at, word.at });

	/* A function's name may start with # too, and then a file or another frame follows. */
	if (*line.at == '#' && !memchr(stack.at, ';', span_size(stack)) &&
	    !(span_size(stack) && stack.end[-1] == ')' && isdigit((unsigned char)*word.at))) {
		read_comment(reader, line);
		return 0;
	}
	if (word.at == raw.at || !parse_count(reader, word, &count))
		return line_malformed(reader, line);
	reader->stacks++;
	reader->two_counts += ends_in_number(stack);
	return count ? add_stack(reader, stack, count) : 0;
}

int folded_parse(const struct input *input, struct profile *profile, struct error *error)
{
	struct reader reader = { .input = input, .profile = profile, .error = error };
	const char *at = input->bytes, *end = at + input->size;
	char newline = memchr(at, '\n', input->size) ? '\n' : '\r';
	int result = 0;

	reader.no_labels = profile_put_labels(profile, NULL);
	while (at < end && !result) {
		const char *stop = memchr(at, newline, end - at);
		struct span line = { at, stop ? stop : end };

		at = stop ? stop + 1 : end;
		/* DOS tools end a file with Ctrl-Z. */
		while (span_size(line) && (line.end[-1] == '\r' || line.end[-1] == '\x1a'))
			line.end--;
		reader.line_number++;
		result = read_line(&reader, line);
	}
	if (!result && reader.rounded)
		log_info("%s has counts with fractions, which were rounded", input->name);
	if (!result && reader.stacks > 1 && reader.two_counts == reader.stacks)
		log_info(
			"%s looks like a difference, with two counts a line; the first was read as part of a name\n"
			"Give `pybpf diff` the two profiles themselves.",
			input->name);
	table_release(&reader.known[false], free);
	table_release(&reader.known[true], free);
	vec_release(&reader.stack);
	return result;
}
