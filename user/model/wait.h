/* Why a thread was off the CPU. */
#pragma once

#include "model/frame.h"

enum wait_reason {
	WAIT_NONE, /* it was running */
	WAIT_GIL,
	WAIT_LOCK,
	WAIT_SLEEP,
	WAIT_NETWORK,
	WAIT_DISK,
	WAIT_PAGE_FAULT,
	WAIT_CHILD,
	WAIT_RUN_QUEUE, /* it could have run, but for other work */
	WAIT_THROTTLED, /* it could have run, but for its cgroup's quota */
	WAIT_AWAIT,	/* a suspended task or greenlet, of which nothing more is known */
	WAIT_OTHER,
	WAIT_REASONS,
};

/* "gil", "lock", "run queue" and so on. */
const char *wait_reason_name(enum wait_reason reason);

/* The shared marker "[wait REASON]". */
struct frame *wait_frame(enum wait_reason reason);
