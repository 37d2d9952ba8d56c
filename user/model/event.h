/* A pause of one thread, long enough to be reported by itself. */
#pragma once

#include "model/sample.h"
#include "model/wait.h"

enum event_kind {
	EVENT_STALL, /* an event loop did not come back to its poll */
	EVENT_GIL,
	EVENT_GC,
	EVENT_WAIT,
};

/* What the runtime tells of one collection. What it does not is -1. */
struct collection {
	int generation;
	int64_t interpreter;
	int64_t collected, uncollectable, candidates, heap_size;
	uint64_t margin_ns; /* by which its length may be off; 0 if it was timed exactly */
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

	/* EVENT_WAIT and EVENT_GIL; for EVENT_STALL, what most of it went on. */
	enum wait_reason reason;
	bool idle;	 /* the thread had nothing to do */
	bool unfinished; /* it was still going on when the recording ended */

	/* EVENT_STALL: how much of it has been handed over already, as other pauses. */
	uint64_t explained_ns;

	/* EVENT_GIL: who had it for most of the wait. The tid is 0 if no sample showed that. */
	struct {
		int tid;
		struct stack stack;
	} holder;

	struct collection collection; /* EVENT_GC */
};

static inline const char *event_kind_name(enum event_kind kind)
{
	return (const char *[]){ "stall", "gil", "gc", "wait" }[kind];
}

/* What a session has seen besides the pauses that it has handed over. */
struct pause_totals {
	uint64_t collections, collecting_ns; /* however short */
	uint64_t left_out;		     /* of a storm */
};
