/* What a thread was doing: all that the stages after a source see of it. */
#pragma once

#include "model/measure.h"
#include "model/process.h"
#include "model/span.h"
#include "model/wait.h"

/* Leaf first. */
struct stack {
	struct frame **frames;
	size_t depth;
};

/* All that it points to is only lent, for the length of the call that hands it over. */
struct sample {
	uint64_t time_ns; /* CLOCK_MONOTONIC, at the end of the time that it stands for */
	uint64_t count;	  /* in the unit of its measure; 0 for a wait that crossed no period */
	struct stack stack;
	struct labels *labels;
	struct process *process;
	int tid;
	uint32_t interpreter;
	uint32_t container; /* of an addition: its index in session_options.containers */

	/* That of MODE_CPU or MODE_OFFCPU for time, which the other modes of time select from. */
	const struct measure *measure;

	enum wait_reason wait; /* a profile shows it as the leaf */
	uint64_t wait_ns;      /* its exact length, where it was timed */
	const char *peer;      /* of WAIT_NETWORK: an address and port, a path, or NULL */
	bool idle;	       /* the thread waited for something to do */
	bool collecting;       /* it was running the collector */
	bool holds_gil;

	/* These belong to the one sample, and are no part of what it is counted under. */
	uint64_t request; /* which of its process's timed requests it is in, or 0 */
	struct span_ids span;
};

/* Whether a profile of `mode` takes the samples that have the measure of `own`, and this wait. */
bool mode_includes(enum mode mode, enum mode own, enum wait_reason wait);

static inline bool sample_in_mode(const struct sample *sample, enum mode mode)
{
	return mode_includes(mode, measure_mode(sample->measure), sample->wait);
}

/* The time that its count stands for, or 0 where it counts something else. */
static inline uint64_t sample_ns(const struct sample *sample)
{
	return sample->count * sample->measure->period_ns;
}
