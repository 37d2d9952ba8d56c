/*
 * Times collections from the samples that fall within them, to within one period. That is coarser
 * than a watchpoint, and costs the target nothing.
 */
#pragma once

#include "bpf/abi.h"
#include "model/event.h"

/* A collector's statistics at some moment. */
struct gc_reading {
	struct gc_totals generations[GENERATIONS];
};

/* `before` is only in the sample that a watchpoint sends. False if there is no reading. */
bool gc_readings_of(const struct raw_sample *raw, struct gc_reading *now,
		    struct gc_reading *before);

/* Of what has run in between, the collection of the oldest generation. */
struct collection collection_between(const struct gc_reading *before,
				     const struct gc_reading *after, bool has_sizes);

/* What one sample shows of its interpreter's collector. */
struct gc_observation {
	const struct sample *sample; /* `collecting` if this thread seems to run the collector */
	uint64_t since_ns;	     /* the start of the wait that it ends, or else its own time */
	uint32_t interpreter;
	struct gc_reading reading;
	bool has_sizes;	      /* the reading has `candidates` and `heap_size` */
	bool running;	      /* some thread is collecting */
	bool guessed;	      /* see walk/cpython_gc.h */
	uint32_t instruction; /* of the innermost frame */
};

struct gc_sampled_options {
	uint64_t threshold_ns, period_ns;
	void *context;
	void (*report)(void *context, const struct thread_event *event);
	void (*miss)(void *context, const struct process *process); /* its thread was not found */
};

struct gc_sampled *gc_sampled_new(const struct gc_sampled_options *options);
void gc_sampled_free(struct gc_sampled *sampled);

void gc_sampled_note(struct gc_sampled *sampled, const struct gc_observation *observation);

/* Reports those that have not been seen to end: of one process, or with NULL of all. */
void gc_sampled_finish(struct gc_sampled *sampled, const struct process *process);

/* Whether a guess has marked this sample, while another thread is known to be the collector. */
bool gc_sampled_is_bystander(const struct gc_sampled *sampled,
			     const struct gc_observation *observation);
