#include "model/wait.h"

#include "base/text.h"

#define REASON(text)                                                                               \
	{                                                                                          \
		text,                                                                              \
		{                                                                                  \
			.name = "[wait " text "]", .kind = FRAME_MARKER                            \
		}                                                                                  \
	}

static struct {
	const char *name;
	struct frame frame;
} reasons[WAIT_REASONS] = {
	[WAIT_NONE] = REASON("none"),
	[WAIT_GIL] = REASON("gil"),
	[WAIT_LOCK] = REASON("lock"),
	[WAIT_SLEEP] = REASON("sleep"),
	[WAIT_NETWORK] = REASON("network"),
	[WAIT_DISK] = REASON("disk"),
	[WAIT_PAGE_FAULT] = REASON("page fault"),
	[WAIT_CHILD] = REASON("child"),
	[WAIT_RUN_QUEUE] = REASON("run queue"),
	[WAIT_OTHER] = REASON("other"),
};

struct frame frame_collector = { .name = "[gc]", .kind = FRAME_MARKER };

const char *wait_reason_name(enum wait_reason reason)
{
	return reasons[reason].name;
}

struct frame *wait_frame(enum wait_reason reason)
{
	return &reasons[reason].frame;
}

bool frame_is_wait(const struct frame *frame)
{
	return frame->kind == FRAME_MARKER && text_starts_with(frame->name, "[wait ");
}
