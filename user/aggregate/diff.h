/* What grew and what shrank between two profiles, and whether chance explains it. */
#pragma once

#include "aggregate/ranking.h"

/* What is set side by side. Amounts and rates are given in percent of the first profile's. */
enum diff_basis {
	DIFF_SHARES,
	DIFF_AMOUNTS,
	DIFF_RATES, /* amounts over each profile's duration, which is not 0 */
};

struct change {
	uint64_t before, after;
	double points; /* the growth, in percent of a whole profile */
	bool noise;    /* two runs of the same program could well differ so much */
};

struct diff_row {
	const struct frame *frame;
	struct change own, total;
};

struct diff {
	double before_total, after_total;
	bool absolute;	    /* by amounts or rates, as opposed to shares */
	double after_scale; /* from the second's counts to the first's */
	bool sampled;	    /* the counts are samples, so their noise is known */

	/* A row for each function. Growth beyond noise comes first, and such shrinking last. */
	VEC(struct diff_row) rows;
};

/* Neither profile is empty, and both outlive the diff. */
void diff_build(struct diff *diff, const struct profile *before, const struct profile *after,
		enum diff_basis basis);
void diff_sort_by_total(struct diff *diff);
struct change diff_judge(const struct diff *diff, uint64_t before, uint64_t after);

/* The change that speaks for a row: its own, unless only its total is beyond noise. */
const struct change *diff_row_change(const struct diff_row *row);
void diff_release(struct diff *diff);
