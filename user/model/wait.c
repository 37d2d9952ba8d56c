#include "model/wait.h"

#define REASON(text)                                                                               \
	{                                                                                          \
		"[wait " text "]", .subject = (text), .kind = FRAME_MARKER, .marker = MARKER_WAIT  \
	}

static struct frame reasons[WAIT_REASONS] = {
	[WAIT_NONE] = REASON("none"),
	[WAIT_GIL] = REASON("gil"),
	[WAIT_LOCK] = REASON("lock"),
	[WAIT_SLEEP] = REASON("sleep"),
	[WAIT_NETWORK] = REASON("network"),
	[WAIT_DISK] = REASON("disk"),
	[WAIT_PAGE_FAULT] = REASON("page fault"),
	[WAIT_CHILD] = REASON("child"),
	[WAIT_RUN_QUEUE] = REASON("run queue"),
	[WAIT_THROTTLED] = REASON("throttled"),
	[WAIT_FROZEN] = REASON("frozen"),
	[WAIT_AWAIT] = REASON("await"),
	[WAIT_OTHER] = REASON("other"),
};

const char *wait_reason_name(enum wait_reason reason)
{
	return reasons[reason].subject;
}

struct frame *wait_frame(enum wait_reason reason)
{
	return &reasons[reason];
}
