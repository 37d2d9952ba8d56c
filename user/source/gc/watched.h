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
struct gc_watched *gc_watched_new(struct kernel *kernel, struct event_base *loop,
				  uint64_t threshold_ns, bool always);
void gc_watched_free(struct gc_watched *watched);

void gc_watched_add(struct gc_watched *watched, const struct instance *instance);
void gc_watched_remove(struct gc_watched *watched, const struct instance *instance);

/*
 * Follows interpreters as they come and go. `sleeps` is how often the targets have blocked in all,
 * which decides where watchpoints cost least.
 */
void gc_watched_poll(struct gc_watched *watched, uint64_t sleeps);

/* Takes the watchpoints off for good, so that the totals stay as they are. */
void gc_watched_disarm(struct gc_watched *watched);

/* Takes note of a sample, and says whether its [gc], if it has one, is to be believed. */
bool gc_watched_confirms(struct gc_watched *watched, const struct instance *instance,
			 const struct raw_sample *raw);

/* Samples could not say which thread of the process collected. */
void gc_watched_stop_guessing(struct gc_watched *watched, const struct process *process);

/* Whether watchpoints were in place for this collection, and so have reported it. */
bool gc_watched_has_timed(const struct gc_watched *watched, const struct thread_event *event);

/* Adds what the watchpoints have counted. */
void gc_watched_totals(const struct gc_watched *watched, struct event_totals *totals);
