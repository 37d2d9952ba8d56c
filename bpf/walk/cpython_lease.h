/*
 * Before 3.13 no one word says whether a code object has been replaced, and a proof costs reads for
 * each frame. So a function that has lasted for some terms gets a lease: the kernel proves it
 * once in a term, and marks its other frames CODE_LEASED. User space then proves it once more,
 * after the sample, and drops the sample if that fails, unless it is a main module that has
 * returned.
 */
#pragma once

#include "bpf/walk/env.h"

#define LEASE_TERM_LOG 26 /* 67 ms */
#define LEASE_AFTER_TERMS 6

enum code_lifetime {
	LIFETIME_LONG,
	LIFETIME_RUNPY,	 /* the root under `python -m` */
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

/* The module that `python -m` runs lasts as long as a script does. Only its callers tell it. */
WALK_INLINE void lease_find_main_module(struct walk *walk, __u32 at, __u32 lifetime)
{
	struct cpython_walk *py = &walk->cpython;

	if (lifetime == LIFETIME_MODULE) {
		py->module_slot = at;
		py->runpy_depth = py->depth + RUNPY_FRAMES;
	} else if (lifetime == LIFETIME_RUNPY && py->outermost && py->depth == py->runpy_depth) {
		walk->histories[py->module_slot % CODE_SLOTS].lifetime = LIFETIME_LONG;
	}
}

/* Notes that a slot has just been proved, and says whether it has a lease for this term. */
WALK_INLINE bool lease_renew(struct walk *walk, __u32 at, struct code_history *history)
{
	lease_find_main_module(walk, at, history->lifetime);
	history->is_old |= (__u16)(lease_term(walk) - history->first_term) >= LEASE_AFTER_TERMS;
	return history->is_old &&
	       history->lifetime <= (walk->cpython.outermost ? LIFETIME_MODULE : LIFETIME_LONG);
}
