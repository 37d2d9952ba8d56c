/* For how long some profiles were recording, which a rate is divided by. */
#pragma once

#include "aggregate/filter.h"
#include "aggregate/profile.h"

/* Set the first two, and leave the rest zero. */
struct coverage {
	const struct filter *filter;

	/*
	 * Count only from the first profile that has the filter's labels to the last. A version ran
	 * for just part of a store, whereas a service that has no samples in a window was idle.
	 */
	bool while_labelled;

	uint64_t ns;
	uint64_t unlabelled_ns; /* since the last profile that had them */
};

/* For profile_sum.observe. Profiles come oldest first. */
void coverage_add(void *coverage, const struct profile *profile);
