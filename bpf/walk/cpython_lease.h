/*
 * Before 3.13 no one word says whether a code object has been replaced, and a proof costs reads for
 * each frame. So a function that is in the samples all the time gets a lease: the kernel proves it
 * once in a term, and marks its other frames CODE_LEASED. User space then proves it once more,
 * after the sample, and drops the sample if that fails.
 */
#pragma once

#include "bpf/walk/env.h"

#define LEASE_TERM_LOG 26 /* 67 ms */
#define LEASE_AFTER_TERMS 6
#define LEASE_GAP_SAMPLES 64

enum code_lifetime {
	LIFETIME_LONG,
	LIFETIME_MODULE, /* it is freed when it returns */
	LIFETIME_SHORT,	 /* it comes from no file, or its address has been another's */
};

WALK_INLINE __u64 lease_term(const struct walk *walk)
{
	return walk->sample.time_ns >> LEASE_TERM_LOG;
}

/* Other samples are too few to gain, and too valuable to drop. */
WALK_INLINE bool lease_may_apply(struct walk *walk)
{
	return walk_option(walk, WALK_LEASES) && walk->sample.trigger == TRIGGER_CPU &&
	       walk->layout.cpython.runtime_finalizing;
}

/*
 * Notes that a slot has just been proved, and says whether it has a lease for this term. A term
 * without it counts against it only if there were samples, so a pause between bursts does not.
 */
WALK_INLINE bool lease_renew(const struct walk *walk, const struct code_slot *slot,
			     struct code_history *history)
{
	__u16 passed = lease_term(walk) - history->term;

	history->term += passed;
	if (passed > 1 && (__u16)(walk->serial - slot->used) > LEASE_GAP_SAMPLES)
		history->terms = 0;
	else if (history->terms < LEASE_AFTER_TERMS)
		history->terms += passed != 0;
	return history->terms == LEASE_AFTER_TERMS &&
	       history->lifetime <= (walk->cpython.outermost ? LIFETIME_MODULE : LIFETIME_LONG);
}
