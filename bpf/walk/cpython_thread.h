/*
 * Finds the PyThreadState of the thread being walked.
 *
 * Thread-local storage would be the short way, but where it lies depends on the libc, the
 * architecture, the version and the linking. So the interpreter's own list is searched once, and
 * the result is remembered and checked in the read that every sample needs anyway. This also
 * finds a thread that has released the GIL.
 */
#pragma once

#include "bpf/walk/env.h"

#define THREAD_SEARCH_MAX 32768
#define THREAD_SEARCH_SHORT 16

/* pthread_self() is the thread pointer on x86-64, and lies just below it on arm64. */
#define THREAD_POINTER_SLACK 4096

#define NEW_THREAD_SAMPLES 4
#define INTRODUCTION_INTERVAL_NS 4000000

#define thread_field(walk, type, offset)                                                           \
	walk_field(type, (walk)->cpython.thread, offset, CPYTHON_THREAD_MAX)

enum thread_verdict {
	THREAD_UNREADABLE,
	THREAD_OTHER,
	THREAD_IDLE, /* this thread's, but running no Python */
	THREAD_RUNNING,
};

/* Reads the state at `candidate`, and from a running one the address of its leaf frame. */
WALK_ROUTINE(cpython_try_thread)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;

	if (!walk_read_span(walk, py->thread, layout->thread_span, CPYTHON_THREAD_MAX,
			    py->candidate))
		return THREAD_UNREADABLE;
	if (walk->thread_pointer - thread_field(walk, __u64, layout->thread_id) >=
	    THREAD_POINTER_SLACK)
		return THREAD_OTHER;

	/* A thread has a state in each interpreter that it is in, and this marks the innermost. */
	if (walk_option(walk, WALK_OUTER) && py->inner_state) {
		if (py->candidate == py->inner_state)
			return THREAD_OTHER;
	} else if (layout->thread_status &&
		   !(thread_field(walk, __u32, layout->thread_status) & layout->status_gilstate)) {
		return THREAD_OTHER;
	}

	py->frame = thread_field(walk, __u64, layout->thread_frame);
	py->cframe = thread_field(walk, __u64, layout->thread_cframe);
	if (!layout->thread_frame &&
	    !walk_read_word(walk, &py->frame, py->cframe + layout->cframe_frame))
		return THREAD_IDLE;
	if (layout->thread_base_frame &&
	    py->frame == thread_field(walk, __u64, layout->thread_base_frame))
		return THREAD_IDLE;
	return py->frame ? THREAD_RUNNING : THREAD_IDLE;
}

WALK_ROUTINE(cpython_search_step)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	__u64 interpreter = py->next_interpreter;

	if (!py->candidate) {
		if (!interpreter ||
		    !walk_read_word(walk, &py->candidate,
				    interpreter + layout->interpreter_threads) ||
		    !walk_read_word(walk, &py->next_interpreter,
				    interpreter + layout->interpreter_next))
			return walk_fail(walk, LOSS_NO_FRAMES);
		return STEP_AGAIN;
	}
	switch (cpython_try_thread(walk)) {
	case THREAD_RUNNING:
		return STEP_DONE;
	case THREAD_UNREADABLE:
		return walk_fail(walk, LOSS_UNREADABLE);
	case THREAD_IDLE:
		walk->thread.state = py->candidate;
		break;
	}
	py->candidate = thread_field(walk, __u64, layout->thread_next);
	return --py->budget ? STEP_AGAIN : walk_fail(walk, LOSS_NO_FRAMES);
}

WALK_LOOP(cpython_search, cpython_search_step, THREAD_SEARCH_MAX)

WALK_INLINE bool cpython_search_threads(struct walk *walk)
{
	struct cpython_walk *py = &walk->cpython;

	py->budget = walk_may_search_far(walk) ? ~0U : THREAD_SEARCH_SHORT;
	py->candidate = 0;
	if (!walk_read_word(walk, &py->next_interpreter,
			    walk->anchor + walk->layout.cpython.runtime_interpreters))
		walk_fail(walk, LOSS_NO_FRAMES);
	else if (!cpython_search(walk))
		walk_fail(walk, LOSS_THREAD_LIST);
	return !walk->loss;
}

WALK_INLINE bool cpython_is_running(struct walk *walk, __u64 state)
{
	walk->cpython.candidate = state;
	return state && cpython_try_thread(walk) == THREAD_RUNNING;
}

/* Leaves a copy of the state in `thread`, or else sets the walk's loss. */
WALK_INLINE bool cpython_find_thread(struct walk *walk)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 holder = 0;

	if (walk_option(walk, WALK_OUTER))
		walk->cpython.inner_state = 0;

	/* Up to 3.11, only holding the GIL says which of a thread's states is the innermost. */
	if (layout->runtime_current)
		walk_read_word(walk, &holder, walk->anchor + layout->runtime_current);
	if (cpython_is_running(walk, holder))
		walk->sample.flags |= SAMPLE_HOLDS_GIL;
	else if (!cpython_is_running(walk, walk->thread.state) && !cpython_search_threads(walk))
		return false;

	if (thread_field(walk, __u32, layout->thread_status) & layout->status_active)
		walk->sample.flags |= SAMPLE_HOLDS_GIL;
	walk->sample.thread_id = thread_field(walk, __u64, layout->thread_id);
	walk->thread.state = walk->cpython.candidate;
	walk->thread.misses = 0;
	return true;
}

/*
 * A thread's name is gone with the thread, which may be long before the ring is drained. So its
 * first sample wakes user space, and so does a later one, by when it has surely been given its
 * name.
 */
WALK_INLINE void cpython_introduce(struct walk *walk)
{
	__u32 samples = walk->thread.samples;

	if (samples >= NEW_THREAD_SAMPLES || walk->loss || walk->sample.tid == walk->sample.pid)
		return;
	if (!samples || samples == NEW_THREAD_SAMPLES - 1) {
		if (walk->sample.time_ns - walk->introduced_ns < INTRODUCTION_INTERVAL_NS)
			return;
		walk->introduced_ns = walk->sample.time_ns;
		walk->sample.flags |= SAMPLE_NEW_THREAD;
	}
	walk->thread.samples++;
}
