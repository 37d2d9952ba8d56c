/* Keeps a watchpoint on each collector of the processes that need one. */
#pragma once

#include "runtime/runtime.h"
#include "sample/kernel.h"

struct event_base;

/*
 * With a threshold, every process is watched and its long collections are reported. With 0, only
 * one whose samples cannot otherwise say which thread collects.
 */
struct collectors *collectors_new(struct kernel *kernel, struct event_base *loop,
				  uint64_t threshold_ns);
void collectors_free(struct collectors *collectors);

void collectors_add(struct collectors *collectors, const struct instance *instance);
void collectors_remove(struct collectors *collectors, const struct instance *instance);

/* Follows interpreters as they come and go. */
void collectors_tend(struct collectors *collectors);

/* Takes note of a sample, and says whether its [gc], if it has one, is to be believed. */
bool collectors_vouch(struct collectors *collectors, const struct instance *instance,
		      const struct raw_sample *raw);

/* Adds to both. `refused` is for those that were left out of a storm. */
void collectors_totals(const struct collectors *collectors, struct collection_totals *totals,
		       uint64_t *refused);

/* Tells how often the targets have blocked in all, which decides where watchpoints cost least. */
void collectors_pace(struct collectors *collectors, uint64_t sleeps);
