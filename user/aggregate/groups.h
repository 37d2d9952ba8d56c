/* The totals of saved profiles by the values of a label, by stretches of the clock, or by both. */
#pragma once

#include "aggregate/sum.h"

#define GROUPS_MAX (1 << 20)

struct group {
	const char *value;    /* NULL for samples without the label, or if none was asked for */
	uint64_t start_ns;    /* of the stretch, since 1970; 0 if none was asked for */
	uint64_t total;	      /* in the counts of the sum */
	uint64_t recorded_ns; /* for how long the inputs were recording; 0 where unknown */
};

struct grouping {
	const char *label;	/* or NULL */
	uint64_t every_ns;	/* or 0 */
	VEC(struct group) rows; /* in order of time, and then largest first */
	bool coarse;		/* some samples had no time, and count where their profile began */
};

/* `label` and `filter` outlive it. */
struct groups *groups_new(const char *label, uint64_t every_ns, const struct filter *filter);
void groups_free(struct groups *groups);

/* For profile_sum.observe. */
void groups_add(void *groups, const struct profile *profile);

/* Once all has been added to `sum`. The result lasts as long as `groups`; NULL on an error. */
const struct grouping *groups_finish(struct groups *groups, const struct profile_sum *sum,
				     struct error *error);
