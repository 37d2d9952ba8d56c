/* Judges whether an interpreter that a process has mapped is the one that it runs. */
#pragma once

#include <stdbool.h>

#include "bpf/abi.h"

/* The includer defines this. It reads a word of the process, and gives 0 on failure. */
static inline __u64 claim_read(const void *process, __u64 address);

/*
 * `start` is that of the mapping at the binary's `page`. Sets `*anchor` to the runtime's state.
 *
 * An executable that refers to the state of a shared libpython gets a copy of it, by a copy
 * relocation. The library's own is then never used, and its GOT leads to the copy.
 */
static inline __attribute__((always_inline)) enum claim
binary_claim(const struct binary *binary, const void *process, __u64 start, __u64 *anchor)
{
	*anchor = start + binary->anchor;
	if (!binary->started)
		return CLAIM_POSSIBLE;
	if (claim_read(process, *anchor + binary->started))
		return CLAIM_RUNNING;
	if (binary->anchor_pointer)
		*anchor = claim_read(process, start + binary->anchor_pointer) ?: *anchor;
	return claim_read(process, *anchor + binary->started) ? CLAIM_COPIED : CLAIM_DORMANT;
}

/*
 * Whether that claim replaces the best so far. The GOT of a second libpython leads to the state of
 * the first, so of two with one anchor, the one that has it in its own file wins.
 */
static inline __attribute__((always_inline)) bool
claim_wins(enum claim claim, __u64 anchor, bool is_own, enum claim best, __u64 best_anchor)
{
	return best != CLAIM_NONE && anchor == best_anchor ? is_own : claim > best;
}
