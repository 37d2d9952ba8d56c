/* Keeps a watchpoint on each collector of the processes that need one. */
#pragma once

#include "kernel/kernel.h"
#include "model/event.h"
#include "runtime/runtime.h"

struct event_base;

/*
 * Watches every process `always`, and otherwise only one whose samples cannot say which thread
 * collects. With a threshold, the long collections of those that it watches are reported.
 */
struct collectors *collectors_new(struct kernel *kernel, struct event_base *loop,
				  uint64_t threshold_ns, bool always);
void collectors_free(struct collectors *collectors);

void collectors_add(struct collectors *collectors, const struct instance *instance);
void collectors_remove(struct collectors *collectors, const struct instance *instance);

/* Follows interpreters as they come and go. */
void collectors_tend(struct collectors *collectors);

/* Takes note of a sample, and says whether its [gc], if it has one, is to be believed. */
bool collectors_vouch(struct collectors *collectors, const struct instance *instance,
		      const struct raw_sample *raw);

/* Samples could not say which thread of the process collected. */
void collectors_doubt(struct collectors *collectors, const struct process *process);

/* Whether watchpoints were in place for this collection, and so have reported it. */
bool collectors_have_timed(const struct collectors *collectors, const struct pause *pause);

/* Adds to both. `refused` is for those that were left out of a storm. */
void collectors_totals(const struct collectors *collectors, struct collection_totals *totals,
		       uint64_t *refused);

/* Tells how often the targets have blocked in all, which decides where watchpoints cost least. */
void collectors_pace(struct collectors *collectors, uint64_t sleeps);
