/* Walks the stack of whichever runtime the layout is for. */
#pragma once

#include "bpf/walk/asyncio.h"
#include "bpf/walk/cpython.h"
#include "bpf/walk/pypy.h"

/* Starts an empty sample. */
WALK_INLINE void walk_begin(struct walk *walk, __u32 pid, __u32 tid, __u64 time_ns)
{
	struct raw_sample *sample = &walk->sample;

	walk->serial++;
	walk->loss = LOSS_NONE;
	sample->kind = RECORD_SAMPLE;
	sample->pid = pid;
	sample->tid = tid;
	sample->cpu = walk->cpu;
	sample->flags = 0;
	sample->time_ns = time_ns;
	sample->thread_id = 0;
	sample->count = 1;
	sample->interpreter = 0;
	sample->length = 0;
}

/* Adds the thread's Python frames to the sample, or sets the walk's loss. */
WALK_INLINE void walk_runtime(struct walk *walk)
{
	switch (walk->layout.kind) {
	case RUNTIME_CPYTHON:
		cpython_walk(walk);
		if (walk_option(walk, WALK_TASKS))
			asyncio_walk(walk);
		break;
	case RUNTIME_PYPY:
		pypy_walk(walk);
		break;
	default:
		walk_fail(walk, LOSS_REFUSED);
	}
}

WALK_INLINE __u64 walk_sample_size(const struct walk *walk)
{
	return __builtin_offsetof(struct raw_sample, words) +
	       sizeof(__u64) * (__u64)walk->sample.length;
}
