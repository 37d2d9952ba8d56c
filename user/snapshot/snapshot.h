/*
 * The stack of every thread of the tracker's processes, without stopping any.
 *
 * A thread that is off the CPU is walked from user space, and the result counts only if the kernel
 * says afterwards that the thread has not run since. One that will not hold still can give its
 * stack through its next sample.
 */
#pragma once

#include "bpf/abi/thread_list.h"
#include "discover/tracker.h"
#include "model/thread_view.h"
#include "resolve/resolver.h"

/* After this many rounds, a thread that has not held still is unlikely to. */
#define SNAPSHOT_ROUNDS 3

struct snapshot_options {
	struct kernel *kernel;
	struct tracker *tracker;
	struct resolver *resolver;
	bool locals; /* the kernel must have WALK_ADDRESSES */

	/* Optional: sees each walk before it is copied, and may add to its stack and labels. */
	void (*inspect)(void *context, struct instance *instance, const struct raw_sample *raw,
			struct sample *sample);
	void *context;
};

struct snapshot *snapshot_new(const struct snapshot_options *options, struct error *error);
void snapshot_free(struct snapshot *snapshot);

/* Replaces the threads with those of this moment, less those that are running. It blocks. */
int snapshot_take(struct snapshot *snapshot, struct error *error);

/*
 * The steps of snapshot_take(), for a caller that waits for the running threads too. A round
 * returns how many are still without a stack. With `name_missing` those are listed with the reason.
 */
int snapshot_begin(struct snapshot *snapshot, struct error *error);
int snapshot_round(struct snapshot *snapshot, struct error *error);
void snapshot_finish(struct snapshot *snapshot, bool name_missing);

/* By pid, then main thread first, then by tid. A view lasts only as long as its process. */
const thread_view_list *snapshot_threads(const struct snapshot *snapshot);

/* Lists the threads once more. Then it is known which have not woken since they were walked. */
bool snapshot_look_again(struct snapshot *snapshot);
bool snapshot_slept_on(const struct snapshot *snapshot, const struct thread_view *view);

/* False if the thread's descriptor is no socket. */
bool snapshot_socket(struct snapshot *snapshot, int tid, uint32_t fd, struct raw_socket *socket);

/* Takes the sample that the resolver has just made, if its thread is still without a stack. */
void snapshot_offer(struct snapshot *snapshot, const struct sample *sample);

/* Drops the threads of a process that has ended. */
void snapshot_forget(struct snapshot *snapshot, const struct process *process);
