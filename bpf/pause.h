/* What the programs that report pauses have in common. */
#pragma once

#include "bpf/capture.h"

MAP(allowances, PERCPU_ARRAY, 1, __u32, struct allowance);

/* Whether this CPU may take another stack in this second. One for a pause is counted if not. */
static __always_inline bool allowance_spend(__u64 now, bool is_pause)
{
	__u32 zero = 0;
	struct allowance *allowance = bpf_map_lookup_elem(&allowances, &zero);

	if (!allowance)
		return false;
	if (allowance->second != now / 1000000000) {
		allowance->second = now / 1000000000;
		allowance->spent = 0;
	}
	/* Mere samples run out first, so that they cannot crowd out a pause. */
	if (allowance->spent < (is_pause ? ALLOWANCE_PER_SECOND : ALLOWANCE_PER_SECOND / 2)) {
		allowance->spent++;
		return true;
	}
	allowance->refused += is_pause;
	return false;
}

/* As capture_end(). A pause that finds the ring full is counted with those that were refused. */
static __always_inline void pause_end(struct walk *walk, bool is_pause)
{
	__u32 zero = 0;
	struct allowance *allowance;

	if (capture_end(walk) == LOSS_RING_FULL &&
	    (allowance = bpf_map_lookup_elem(&allowances, &zero)))
		allowance->refused += is_pause;
}

static __always_inline void pause_detail(struct walk *walk, enum detail key, __u64 value)
{
	walk_push(walk, WORD_DETAIL, DETAIL(key, value));
}

/* A pause is worth reporting even where its stack is not to be had. */
static __always_inline void pause_excuse_stack(struct walk *walk)
{
	if (walk->loss) {
		walk->loss = LOSS_NONE;
		walk->sample.length = 0;
	}
}
