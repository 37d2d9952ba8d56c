#include "model/frame.h"

#include <ctype.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"

#define BRIEF_ARGUMENTS_MAX 8 /* characters, so that <double> stays */

struct frame frame_truncated = { .name = "[truncated]", .kind = FRAME_MARKER };
struct frame frame_unknown = { .name = "[unknown]", .kind = FRAME_MARKER };
struct frame frame_compiler = { "[jit compiler]", .kind = FRAME_MARKER, .marker = MARKER_COMPILER };
struct frame frame_collector = { "[gc]", .kind = FRAME_MARKER, .marker = MARKER_COLLECTOR };

static const char *const marker_names[] = {
	[MARKER_OTHER] = "",
	[MARKER_WAIT] = "wait",
	[MARKER_TASK] = "task",
	[MARKER_COLLECTOR] = "gc",
	[MARKER_COMPILER] = "jit compiler",
	[MARKER_REQUEST] = "request",
	[MARKER_NATIVE_THREAD] = "native thread",
	[MARKER_PROCESS] = "process",
	[MARKER_THREAD] = "thread",
	[MARKER_INTERPRETER] = "interpreter",
};

const char *marker_name(enum marker marker)
{
	return marker_names[marker];
}

struct frame *marker_new(enum marker marker, const char *subject)
{
	char *name = xasprintf("[%s %s]", marker_names[marker], subject);
	struct frame *frame = frame_copy(&(struct frame){
		.name = name, .subject = subject, .kind = FRAME_MARKER, .marker = marker });

	free(name);
	return frame;
}

char *frame_restore_marker(struct frame *frame)
{
	if (frame->kind != FRAME_MARKER || *frame->name != '[' || !text_ends_with(frame->name, "]"))
		return NULL;
	for (size_t marker = MARKER_OTHER + 1; marker < ARRAY_SIZE(marker_names); marker++) {
		bool has_subject = marker != MARKER_COLLECTOR && marker != MARKER_COMPILER;
		const char *rest;
		char *subject;

		if (!text_starts_with(frame->name + 1, marker_names[marker]))
			continue;
		rest = frame->name + 1 + strlen(marker_names[marker]);
		if (*rest != (has_subject ? ' ' : ']'))
			continue;
		frame->marker = marker;
		frame->subject = subject =
			has_subject ? xstrndup(rest + 1, strlen(rest) - 2) : NULL;
		return subject;
	}
	return NULL;
}

const char *frame_kind_name(enum frame_kind kind)
{
	static const char *const names[] = {
		[FRAME_PYTHON] = "python",
		[FRAME_NATIVE] = "native",
		[FRAME_KERNEL] = "kernel",
		[FRAME_MARKER] = "marker",
	};

	return names[kind];
}

/* A bracket that follows no name begins Rust's <T as Trait>, which is the name itself. */
static bool opens_arguments(const char *name, const char *at)
{
	const size_t length = strlen("operator");

	if (*at != '<' || at == name || !(isalnum((unsigned char)at[-1]) || strchr("_:", at[-1])))
		return false;
	return (size_t)(at - name) < length || strncmp(at - length, "operator", length) != 0;
}

/* The bracket that closes the one at `open`, or NULL. */
static const char *closing_bracket(const char *open)
{
	int depth = 0;

	for (const char *at = open; *at; at++) {
		depth += (*at == '<') - (*at == '>' && at[-1] != '-');
		if (!depth)
			return at;
	}
	return NULL;
}

char *frame_brief_name(const struct frame *frame)
{
	char *brief = xstrdup(frame->name), *end = brief;

	if (frame->kind != FRAME_NATIVE)
		return brief;
	for (const char *at = frame->name; *at; at++) {
		const char *close = opens_arguments(frame->name, at) ? closing_bracket(at) : NULL;

		if (close && close - at > BRIEF_ARGUMENTS_MAX) {
			end = stpcpy(end, "<...>");
			at = close;
		} else {
			*end++ = *at;
		}
	}
	*end = '\0';
	return brief;
}

struct frame *frame_copy(const struct frame *frame)
{
	struct frame head = *frame, *copy;
	const char **strings[] = { &head.name, &head.short_name, &head.file,
				   &head.path, &head.build_id,	 &head.subject };
	size_t size = sizeof(head);
	char *tail;

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
	copy = xmalloc(size);
	tail = (char *)(copy + 1);
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		const char *original = *strings[i];

		if (original) {
			*strings[i] = tail;
			tail = stpcpy(tail, original) + 1;
		}
	}
	head.serial = 0;
	*copy = head;
	return copy;
}

bool frame_equal(const struct frame *one, const struct frame *other)
{
	return one->line == other->line && one->first_line == other->first_line &&
	       one->offset == other->offset && one->kind == other->kind &&
	       one->flags == other->flags && text_same(one->name, other->name) &&
	       text_same(one->file, other->file) && text_same(one->path, other->path) &&
	       text_same(one->build_id, other->build_id);
}

uint64_t frame_hash(const struct frame *frame)
{
	uint64_t numbers[] = { frame->offset, frame->line, frame->first_line, frame->flags };
	uint64_t hash = hash_bytes(numbers, sizeof(numbers), frame->kind);

	hash = hash_text(frame->name, hash_text(frame->file, hash));
	return hash_text(frame->path, hash_text(frame->build_id, hash));
}
