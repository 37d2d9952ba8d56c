/*
 * The most recent samples, in bounded memory, for whatever has to look back: a stall for its cause,
 * a wait for its holder, top for its last seconds.
 */
#pragma once

#include "aggregate/profile.h"

#define HISTORY_SAMPLES_MAX (1 << 18)
#define HISTORY_BYTES_MAX (16 << 20) /* of stacks, frames and labels */

/* What samples have in common. It stays, under the same id, for as long as one of them does. */
struct history_stack {
	serial_t id; /* no other stack ever has it */
	struct stack stack;
	struct labels *labels;
	enum wait_reason wait;
	const char *peer;
};

struct history_sample {
	uint64_t start_ns, end_ns; /* the same, unless it is of a wait */
	uint64_t weight_ns;	   /* the time that it stands for */
	const struct history_stack *stack;
	uint32_t count;
	int pid, tid;
	uint32_t interpreter;
	uint8_t mode; /* of its measure */
	bool holds_gil, idle;
};

typedef VEC(struct history_sample) history_sample_list;

struct history_options {
	size_t samples_max; /* a lower bound than HISTORY_SAMPLES_MAX, or 0 */
	uint64_t span_ns;   /* older samples may go before it is full; 0 keeps them */

	/* Optional: hears of each sample as that goes, with its position. */
	void (*evicted)(void *context, const struct history_sample *sample, uint64_t position);
	void *context;
};

struct history *history_new(const struct history_options *options);
void history_free(struct history *history);

/* Whatever the history has lent lasts until this is next called. */
void history_add(struct history *history, const struct sample *sample);

/* Samples are numbered in the order of arrival. This is the position of the next. */
uint64_t history_position(const struct history *history);

/* Every sample that ended after this time is still there. */
uint64_t history_complete_since(const struct history *history);

struct history_query {
	int pid;
	int tid; /* or 0 for any */
	uint64_t start_ns, end_ns;
};

/* The samples of time in the span, oldest first. A wait is cut to the span, and so is its weight.
 */
history_sample_list history_select(const struct history *history,
				   const struct history_query *query);

typedef bool history_test_fn(const struct history_sample *sample, const void *context);

/* Drops those that fail the test. */
void history_samples_filter(history_sample_list *samples, history_test_fn *test,
			    const void *context);

/* Adds to the profile the samples from a position on that pass the test. */
void history_fill(const struct history *history, uint64_t position, history_test_fn *test,
		  const void *context, struct profile *profile);
uint32_t history_sample_add_to(const struct history_sample *sample, struct profile *profile);

/* Notes that a stretch of a thread's time has been reported as an event. */
void history_add_event(struct history *history, const struct thread_event *event);

/* How much of the thread's span the last few hundred events cover. */
uint64_t history_reported_ns(const struct history *history, const struct history_query *query);
