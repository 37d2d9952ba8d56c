#include "model/frame.h"

#include <string.h>

struct frame frame_truncated = { .name = "[truncated]", .kind = FRAME_MARKER };
struct frame frame_unknown = { .name = "[unknown]", .kind = FRAME_MARKER };
struct frame frame_compiler = { .name = "[jit compiler]", .kind = FRAME_MARKER };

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

bool frame_in_library(const struct frame *frame)
{
	static const char *const places[] = { "/lib/python", "/lib64/python", "/lib/pypy",
					      "-packages/", "<frozen " };
	const char *path = frame->path ?: frame->file;

	for (size_t at = 0; path && at < ARRAY_SIZE(places); at++)
		if (strstr(path, places[at]))
			return true;
	return false;
}

struct frame *frame_copy(const struct frame *frame)
{
	struct frame head = *frame, *copy;
	const char **strings[] = { &head.name, &head.short_name, &head.file, &head.path,
				   &head.build_id };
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
	head.memo = (struct memo){ 0 };
	*copy = head;
	return copy;
}
