/* Whether a process can afford the hits of its watchpoints. */
#pragma once

#include "base/budget.h"

#define HITS_PERCENT_MAX 10

/* All zeroes is a process that has had none. */
struct hits {
	struct budget budget;
	uint64_t window_start_ns, window_spent_ns;
};

/* Counts a hit that took `cost_ns` from the process. False once they have taken too much. */
bool hits_count(struct hits *hits, uint64_t time_ns, uint64_t cost_ns);
