/* A pause of one thread, long enough to be reported by itself. */
#pragma once

#include "model/sample.h"

enum event_kind {
	EVENT_STALL, /* an event loop did not come back to its poll */
	EVENT_GIL,
	EVENT_GC,
	EVENT_WAIT,
};

/* All that it points to is only lent, for the length of the call that hands it over. */
struct pause {
	enum event_kind kind;
	uint64_t time_ns; /* CLOCK_MONOTONIC, at its start */
	uint64_t duration_ns;
	struct stack stack;
	struct labels *labels;
	struct process *process;
	int tid;
};

static inline const char *event_kind_name(enum event_kind kind)
{
	return (const char *[]){ "stall", "gil", "gc", "wait" }[kind];
}
