/* The own and total counts of each function, or of each line, of a profile. */
#pragma once

#include "aggregate/profile.h"
#include "base/table.h"

struct rank {
	const struct frame *frame; /* one of its frames; the profile's own */
	uint64_t own;
	uint64_t total;	  /* recursion counts once */
	size_t last_seen; /* in which entry, from 1 */
};

/* A function is known by its name and file: neither a moved line nor a JIT makes it another. */
struct ranking {
	bool by_line;
	VEC(struct rank *) rows; /* by own count, then total, then name; all have samples */
	struct rank **rank_of;	 /* by frame id */
	struct table table;
};

void ranking_build(struct ranking *ranking, const struct profile *profile, bool by_line);
void ranking_sort_by_total(struct ranking *ranking);

/* The frame may be of another profile. NULL where it has no row. */
struct rank *ranking_find(const struct ranking *ranking, const struct frame *frame);
void ranking_release(struct ranking *ranking);

/* Orders by name, file and line. */
int frame_order(const struct frame *a, const struct frame *b);
