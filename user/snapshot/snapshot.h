/*
 * The stack of every thread of a session's processes, without stopping any.
 *
 * A thread that is off the CPU is walked from user space, and the result counts only if the kernel
 * says afterwards that the thread has not run since. One that will not hold still gives its stack
 * through the session's next sample of it.
 */
#pragma once

#include "model/thread_view.h"
#include "session/session.h"

struct snapshot_options {
	/*
	 * How long to wait for the threads that are running. With 0 they are left out. Otherwise
	 * the session is resumed if need be, and drained, and its hooks must call snapshot_offer()
	 * and snapshot_forget().
	 */
	uint64_t wait_ns;
	bool locals; /* the session must have `frame_addresses` */
};

struct snapshot *snapshot_new(struct session *session, const struct snapshot_options *options,
			      struct error *error);
void snapshot_free(struct snapshot *snapshot);

/* Replaces the threads with those of this moment. It blocks, and needs no event loop. */
int snapshot_take(struct snapshot *snapshot, struct error *error);

/* By pid, then main thread first, then by tid. A view lasts only as long as its process. */
const thread_view_list *snapshot_threads(const struct snapshot *snapshot);

/* For the session's hooks `sample` and `process_ended`. */
void snapshot_offer(struct snapshot *snapshot, const struct sample *sample);
void snapshot_forget(struct snapshot *snapshot, const struct process *process);
