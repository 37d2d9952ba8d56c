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
	WAIT_FROZEN,	/* with its cgroup */
	WAIT_AWAIT,	/* a suspended task or greenlet, of which nothing more is known */
	WAIT_OTHER,
	WAIT_REASONS,
};

/* Whether the thread could have run, so that none of its functions is to blame. */
static inline bool wait_is_imposed(enum wait_reason reason)
{
	return reason == WAIT_RUN_QUEUE || reason == WAIT_THROTTLED || reason == WAIT_FROZEN;
}

/* "gil", "lock", "run queue" and so on. */
const char *wait_reason_name(enum wait_reason reason);

/* The shared marker "[wait REASON]". */
struct frame *wait_frame(enum wait_reason reason);
