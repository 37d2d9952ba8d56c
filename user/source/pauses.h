/* Completes each pause from the samples that were taken during it, and hands it over. */
#pragma once

#include "kernel/offcpu.h"
#include "model/event.h"
#include "source/recent.h"

struct pauses_options {
	uint64_t threshold_ns;
	bool explains; /* there will be stalls or waits for the GIL, so samples must be kept */

	void (*hook)(void *context, const struct pause *pause);
	void *context;
};

struct pauses *pauses_new(const struct pauses_options *options);
void pauses_free(struct pauses *pauses);

void pauses_note(struct pauses *pauses, const struct glimpse *glimpse);

/* For one that is complete as it is. */
void pauses_report(struct pauses *pauses, const struct pause *pause);

/* The thread of `pause` has been waiting for the GIL for that long, and may go on doing so. */
void pauses_open_gil(struct pauses *pauses, const struct pause *pause, uint32_t interpreter);
void pauses_close_gil(struct pauses *pauses, int tid, uint64_t start_ns, uint64_t end_ns);

/*
 * The kernel learns that a thread has got the GIL only when that next leaves the CPU. This closes
 * the waits of those that have been running for a while; or, at the end, all.
 */
bool pauses_have_open_gil(const struct pauses *pauses);
void pauses_review_gil(struct pauses *pauses, const thread_wait_list *threads, uint64_t now_ns,
		       bool ending);

/* Closes those of a process that has ended. */
void pauses_forget(struct pauses *pauses, const struct process *process);

/*
 * The thread of `gap` did not poll for that long, which is a stall if it runs an event loop. The
 * stack is that of the poll that came at last, and empty if none has.
 */
void pauses_judge_gap(struct pauses *pauses, const struct pause *gap);
