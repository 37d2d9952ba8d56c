/* The scheduler's hooks, which time the waits of Python threads. */
#pragma once

#include "base/vec.h"
#include "kernel/kernel.h"

struct offcpu *offcpu_attach(struct kernel *kernel, const struct wait_settings *wanted,
			     struct error *error);
void offcpu_detach(struct offcpu *offcpu);

/* Starts looking for the `stalls` that were wanted. Every system call on the machine pays. */
int offcpu_hook_polls(struct offcpu *offcpu, struct error *error);

/* In order of tid. A thread that is not among them has not run since the hooks were attached... */
typedef VEC(struct thread_wait) thread_wait_list;

void offcpu_threads(const struct offcpu *offcpu, thread_wait_list *threads);
const struct thread_wait *offcpu_find(const thread_wait_list *threads, int tid);

/* ...unless there has been no room for one. */
bool offcpu_overflowed(const struct offcpu *offcpu);

/* When a thread last came back from any epoll descriptor. */
struct last_poll {
	int tid;
	uint64_t time_ns;
};

typedef VEC(struct last_poll) last_poll_list;

void offcpu_last_polls(const struct offcpu *offcpu, last_poll_list *polls);

/* The pauses that were left out of a storm. */
uint64_t offcpu_refused(const struct offcpu *offcpu);
