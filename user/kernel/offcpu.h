/* The scheduler's hooks, which time the waits of Python threads. */
#pragma once

#include "base/vec.h"
#include "kernel/kernel.h"
#include "model/event.h"

struct offcpu *offcpu_attach(struct kernel *kernel, const struct wait_settings *wanted,
			     struct error *error);
void offcpu_detach(struct offcpu *offcpu);

/* Starts looking for the `stalls` that were wanted. Every system call on the machine pays. */
int offcpu_hook_polls(struct offcpu *offcpu, struct error *error);

/* The same for `unlocks`, which slows every wake-up. */
int offcpu_hook_unlocks(struct offcpu *offcpu, struct error *error);

/* In order of tid. A thread that is not among them has not run since the hooks were attached... */
typedef VEC(struct thread_wait) thread_wait_list;

void offcpu_threads(const struct offcpu *offcpu, thread_wait_list *threads);

static inline const struct thread_wait *offcpu_find(const thread_wait_list *threads, int tid)
{
	size_t count = vec_count_up_to(threads, tid, (uint32_t)tid);

	return count && (int)threads->items[count - 1].tid == tid ? &threads->items[count - 1]
								  : NULL;
}

/* ...unless there has been no room for one. */
bool offcpu_overflowed(const struct offcpu *offcpu);

/* When a thread last came back from any epoll descriptor. */
struct last_poll {
	int tid;
	uint64_t time_ns;
};

typedef VEC(struct last_poll) last_poll_list;

void offcpu_last_polls(const struct offcpu *offcpu, last_poll_list *polls);

/* Adds the events that were lost. */
void offcpu_totals(const struct offcpu *offcpu, struct event_totals *totals);
