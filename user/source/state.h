/* What the files behind latency.h share. */
#pragma once

#include "source/latency.h"
#include "source/pauses.h"
#include "source/reason.h"

struct latency {
	struct session *session;
	const struct session_options *options;
	const struct session_hooks *hooks;
	struct event_base *loop;
	uint64_t period_ns;

	struct offcpu *offcpu;		 /* while attached, if wanted */
	struct collectors *collectors;	 /* while attached */
	struct collections *collections; /* while attached, if samples are to time them */
	struct pauses *pauses;		 /* if wanted */
	struct snapshot *snapshot;	 /* from the first time that it is needed */

	struct suspended *suspended; /* with --mode wall --async */

	/* Stalls are wanted, but no target has been seen to use asyncio yet. */
	bool awaits_loop;
	uint64_t next_search_ns;

	struct table arrivals; /* by pid: since when we have known each process */

	/* The sources start and stop moments apart. Only the time that all of them saw counts. */
	uint64_t attached_ns, detached_ns;

	struct table payments; /* of struct payment */
	unsigned int round;    /* of settling */

	VEC(struct frame *) frames;
	int64_t surplus; /* samples handed over, less those that the kernel has counted */
	struct pause_totals totals;
	bool said_no_gil, said_no_snapshot;
};

/* How far a wait that is still going on has been handed over, so that none of it is twice. */
struct payment {
	int tid;
	uint64_t since_ns; /* as the kernel has it; 0 if it did not see the wait begin */
	uint64_t until_ns;
	unsigned int round;
	bool reported; /* as a pause */
};

/* A thread's time off the CPU: blocked from the start, and then in the run queue to the end. */
struct wait {
	struct sample sample; /* for its stack and its thread */
	struct blockage blockage;
	uint64_t start_ns, woken_ns, end_ns;
	uint32_t interpreter;
	bool holds_gil, unfinished;
};

/* Our own CPU time, to ration dear work by. */
uint64_t latency_effort(void);

/* The start of a wait that began before we could see it. */
uint64_t latency_horizon(const struct latency *latency, int pid);

/* Adds the marker of its wait, and hands it over. Returns the count, or 0 if it is not wanted. */
uint64_t latency_hand_over(struct latency *latency, struct sample sample);

/* Hands over the samples from `paid_ns` on, and returns their count. */
uint64_t latency_pay(struct latency *latency, const struct wait *wait, uint64_t paid_ns);

/* Hands it over as a pause, if it is one. */
void latency_report(struct latency *latency, const struct wait *wait);

/* Finds the payments so far on a wait that has ended, and forgets them. */
struct payment payment_take(struct latency *latency, int tid, uint64_t since_ns);

/* The last settling, which also reports the pauses that have not ended. */
void latency_finish(struct latency *latency);
