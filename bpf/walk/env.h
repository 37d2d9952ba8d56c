/*
 * All that a walker may use of the world. The same walker then runs in the kernel, and on the
 * host over a `struct memory`: for a blocked thread, in the unit tests and under the fuzzers.
 *
 *   walk_read(walk, to, size, address)   copy from the target; true if all of it came
 *   walk_emit(walk, record, size, urgent) send a record ahead of the sample; true if it fitted
 *   walk_option(walk, option)            whether an enum walk_options is set
 *   WALK_ROUTINE(name) { ... }           int name(walk), which the verifier checks only once
 *   WALK_LOOP(name, step, limit)         name(walk) runs the routine `step` until that returns
 *                                        non-zero, and is false if `limit` steps were too few
 *   WALK_ROLLED for (...)                a short loop that the compiler is not to unroll
 *   bounded(value)                       keeps the compiler from moving a check off a variable
 */
#pragma once

#include <stdbool.h>

#include "bpf/walk/state.h"

#ifdef __bpf__
#include "bpf/walk/env_bpf.h"
#else
#include "bpf/walk/env_host.h"
#endif

enum step {
	STEP_AGAIN,
	STEP_DONE,
};

/* A member of an object that was copied into `buffer`. `size` is a power of two. */
#define walk_field(type, buffer, offset, size)                                                     \
	({                                                                                         \
		typedef __typeof__(type) __attribute__((aligned(WALK_ALIGNMENT(type)), may_alias)) \
		field_;                                                                            \
		*(const field_ *)((buffer) + ((offset) & ((size)-1)));                             \
	})

WALK_INLINE bool walk_read_word(struct walk *walk, __u64 *to, __u64 address)
{
	return walk_read(walk, to, sizeof(*to), address);
}

/* Reads `size` bytes, which the layout gave, into a buffer of `limit`. */
WALK_INLINE bool walk_read_span(struct walk *walk, void *to, __u64 size, __u64 limit, __u64 address)
{
	bounded(size);
	return size <= limit && walk_read(walk, to, size, address);
}

WALK_INLINE void walk_push(struct walk *walk, enum word_tag tag, __u64 value)
{
	__u64 length = walk->sample.length;

	bounded(length);
	if (length < WORDS_MAX) {
		walk->sample.words[length] = WORD(tag, value);
		walk->sample.length = length + 1;
	}
}

/* Gives up on the whole stack. */
WALK_INLINE int walk_fail(struct walk *walk, enum loss loss)
{
	walk->loss = loss;
	return STEP_DONE;
}

/* Keeps the frames so far, and marks the rest as missing. */
WALK_INLINE int walk_truncate(struct walk *walk, enum loss loss)
{
	walk_push(walk, WORD_TRUNCATED, loss);
	return STEP_DONE;
}

/* Brent's method: a cycle comes back to the node of the last step that was a power of 2. */
WALK_INLINE void walk_count_step(__u32 *steps, __u64 *mark, __u64 node)
{
	if (!(*steps & (*steps + 1)))
		*mark = node;
	++*steps;
}

/*
 * Counts a search for the thread's state, and says whether it may go through the whole list. A
 * thread that C code started may never run Python, and must not pay for that at each sample. New
 * states are put at the head, so a short look will find one that it gets later.
 */
WALK_INLINE bool walk_may_search_far(struct walk *walk)
{
	__u32 misses = walk->thread.misses++;

	return misses < 4 || misses % 64 == 0;
}

WALK_INLINE __u64 walk_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}
