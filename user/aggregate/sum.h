/* Adding saved profiles up, one at a time, through a filter. */
#pragma once

#include "aggregate/filter.h"
#include "aggregate/profile.h"

#define SUM_SERVICES_MAX 1024

/* No sum may reach this, in counts or in nanoseconds: pprof's values are signed. */
#define SUM_TOTAL_MAX (1ULL << 62)

/* Set those before the blank line, and leave the rest zero. */
struct profile_sum {
	const struct filter *filter; /* may be NULL */
	struct profile_options options;
	bool drop_labels; /* once filtered, all but the interpreter: the sum is much smaller */
	bool keep_owners; /* with that, those that ownership goes by stay too */
	void (*observe)(void *observer, const struct profile *input); /* of each; may be NULL */
	void *observer;

	struct profile *profile; /* NULL until something is added. Its clock is the wall clock. */
	size_t inputs;		 /* how many were added */
	size_t windows;		 /* how many of those by sum_add_window() */
	uint64_t switched_ns;	 /* when windows first went from CPU to wall time or back, or 0 */
	uint64_t unfiltered;	 /* what they held */
	uint64_t overflow;	 /* see profile_overflow() */
	bool rescaled;		 /* their rates differed, and counts are now at the highest */
	bool rate_lost;		 /* some stated a rate and some did not */
	bool marks_idleness;	 /* some of them have samples with LABEL_IDLE */
	bool coarse;		 /* samples with no time of their own may lie outside the range */
	struct measure timed;	 /* of the last that stated its period */
	VEC(char *) services;	 /* those seen, whatever the filter */
};

/* `name` is for errors: the units are unlike, or a range is asked of a profile with no time. */
int sum_add(struct profile_sum *sum, const struct profile *profile, const char *name,
	    struct error *error);

/*
 * The same for an agent's window, in which every wait is marked. Where some hold wall time and some
 * CPU time, the waits are left out, so that the sum is the CPU time of them all.
 */
int sum_add_window(struct profile_sum *sum, const struct profile *window, const char *name,
		   struct error *error);

void sum_release(struct profile_sum *sum);
