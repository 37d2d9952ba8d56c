/* Pauses, added up by what is to blame for them. */
#pragma once

#include "model/event.h"

/* Past this, new causes are added up as one. */
#define CAUSES_MAX 4096

/* Bucket n of a histogram is for lengths from 2^n to 2^(n+1) units. */
#define CAUSE_BUCKETS 32
#define CAUSE_UNIT_NS (1000000.0 / 1024)

enum cause_kind {
	CAUSE_COLLECTOR, /* its runs, and the waits and stalls that they lead to */
	CAUSE_GIL,	 /* a function that holds it */
	CAUSE_LOCK,	 /* a function that holds a Python lock */
	CAUSE_COMPUTE,	 /* a function that keeps a loop from its poll */
	CAUSE_WAIT,
	CAUSE_OVERFLOW,
};

struct cause {
	enum cause_kind kind;
	enum wait_reason reason;
	bool idle;
	bool busy; /* one of its pauses, at least, was surely no idleness */
	bool deadlocked;
	char *peer; /* of the longest */

	/* To blame, and the nearest caller outside any library if that is another. May be NULL. */
	struct frame *function, *caller;

	uint64_t lost_ns; /* of all threads; none of a thread's time is counted twice */
	uint64_t count, stalls, longest_ns;
	uint64_t histogram[CAUSE_BUCKETS];
	struct stack example; /* of the longest */
	uint64_t example_ns;
};

typedef VEC(const struct cause *) cause_list;

/* With `by_trigger`, the collector is a cause for each function that sets it off. */
struct causes *causes_new(bool by_trigger);
void causes_free(struct causes *causes);
void causes_add(struct causes *causes, const struct thread_event *pause);

/* Deadlocks first, and then by time lost. */
cause_list causes_rank(const struct causes *causes);

uint64_t causes_count(const struct causes *causes);

/* The length that this share of all pauses do not exceed, to within 2%. */
uint64_t causes_percentile(const struct causes *causes, double share);

/*
 * Whether it is only idleness: known to be, or at a place that has turned out to be, or where a
 * thread's own loop sleeps away most of a run of this length.
 */
bool cause_is_idle(const struct causes *causes, const struct cause *cause, uint64_t run_ns);
