/*
 * Finds the frame that set off the collection that a thread is in, if it is in one.
 *
 * `collecting` belongs to the interpreter, and does not say who collects. From 3.15 the frame is
 * kept beside it. Before that a watchpoint can note it; failing that, the collector is whoever
 * holds the GIL, unless a finalizer has let go of it, and the sample is flagged as a guess.
 */
#pragma once

#include "bpf/walk/env.h"

WALK_INLINE __u64 cpython_collector(const struct walk *walk)
{
	const struct latency_layout *layout = &walk->layout.latency;

	return layout->runtime_gc ? walk->anchor + layout->runtime_gc
				  : walk->cpython.interpreter + layout->interpreter_gc;
}

WALK_INLINE __u64 cpython_collecting_frame(struct walk *walk)
{
	const struct latency_layout *layout = &walk->layout.latency;
	__u64 collector = cpython_collector(walk), frame = 0;
	int collecting = 0;

	if (!layout->gc_collecting ||
	    !walk_read(walk, &collecting, sizeof(collecting), collector + layout->gc_collecting) ||
	    collecting != 1) {
		walk->thread.collecting_frame = 0; /* its watchpoint may have gone meanwhile */
		return 0;
	}
	walk->sample.flags |= SAMPLE_GC_RUNNING;
	if (layout->gc_frame)
		return walk_read_word(walk, &frame, collector + layout->gc_frame) ? frame : 0;
	if (walk->thread.collecting_frame)
		return walk->thread.collecting_frame;
	walk->sample.flags |= SAMPLE_GC_GUESSED;
	return walk->sample.flags & SAMPLE_HOLDS_GIL ? walk->cpython.leaf : 0;
}

WALK_ROUTINE(cpython_find_collecting)
{
	walk->cpython.collecting = cpython_collecting_frame(walk);
	return 0;
}
