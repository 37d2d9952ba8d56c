#include "web/excerpts.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"

#define CONTEXT_LINES 3
#define LEAD_IN_LINES 30 /* a line this near its function's start is shown with all between */
#define LINE_BYTES_MAX 240
#define FILES_MAX 4096
#define TOTAL_BYTES_MAX (8 << 20)

struct span {
	const char *path;
	uint64_t first, last;
};

struct spans {
	VEC(struct span) list; /* by path, then by first line */
};

static int span_compare(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return strcmp(a->path, b->path) ?: (a->first > b->first) - (a->first < b->first);
}

static void spans_add(struct spans *spans, const struct frame *frame)
{
	const char *path = frame->path ?: frame->file;
	uint64_t line = frame->line, start = frame->first_line;
	uint64_t first = line - MIN(line, CONTEXT_LINES);

	if (frame->kind != FRAME_PYTHON || !path || !line)
		return;
	/* The top of a module is where settings and keys are, and explains little. */
	if (start && start <= line && strcmp(frame->name, "<module>") != 0) {
		vec_push(&spans->list, (struct span){ path, start, start + 1 });
		if (line - start <= LEAD_IN_LINES)
			first = start;
	}
	vec_push(&spans->list, (struct span){ path, first, line + CONTEXT_LINES });
}

static json_t *line_text(const char *line, size_t length)
{
	char spaced[LINE_BYTES_MAX + 4], *printable;
	size_t used = 0;
	json_t *text;

	if (length && line[length - 1] == '\r')
		length--;
	for (size_t i = 0; i < length && used < LINE_BYTES_MAX; i++) {
		size_t width = line[i] == '\t' ? 4 : 1;

		memset(spaced + used, line[i] == '\t' ? ' ' : line[i], width);
		used += width;
	}
	printable = text_printable_bytes(spaced, used);
	text = json_string(printable);
	free(printable);
	return text;
}

static json_t *excerpt(const char *text, size_t size, const struct span *span,
		       const struct span *end, size_t *total)
{
	json_t *lines = json_object();

	for (size_t at = 0, number = 1; at < size; number++) {
		const char *newline = memchr(text + at, '\n', size - at);
		size_t length = newline ? (size_t)(newline - text) - at : size - at;
		char key[24];

		while (span < end && span->last < number)
			span++;
		if (span == end)
			break;
		if (span->first <= number) {
			*total += snprintf(key, sizeof(key), "%zu", number);
			*total += MIN(length, LINE_BYTES_MAX);
			json_object_set_new(lines, key, line_text(text + at, length));
		}
		at += length + 1;
	}
	return lines;
}

json_t *excerpts_collect(const struct profile *profile, const struct format_options *options)
{
	json_t *files = json_array();
	struct spans spans = { 0 };
	size_t total = 0, tried = 0;

	for (size_t i = 0; i < profile_frame_count(profile); i++)
		spans_add(&spans, profile_frame(profile, i));
	vec_sort(&spans.list, span_compare);

	for (size_t at = 0, end; at < spans.list.count; at = end) {
		const struct span *all = spans.list.items;
		size_t size;
		char *text;

		if (++tried > FILES_MAX || total > TOTAL_BYTES_MAX) {
			log_info("the page holds only part of the source: its limit is %d files "
				 "or %d MiB",
				 FILES_MAX, TOTAL_BYTES_MAX >> 20);
			break;
		}
		for (end = at; end < spans.list.count && !strcmp(all[end].path, all[at].path);)
			end++;
		text = options->read_source(options->source_context, all[at].path, &size);
		if (text)
			json_array_append_new(
				files, json_pack("[so]", all[at].path,
						 excerpt(text, size, all + at, all + end, &total)));
		free(text);
	}
	vec_release(&spans.list);
	return files;
}
