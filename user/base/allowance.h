/* A budget that fills up again with time. All zeroes is a full one. */
#pragma once

#include "base/clock.h"

struct allowance {
	uint64_t spent;
	uint64_t refilled_ns;
};

struct allowance_terms {
	uint64_t at_once, per_second;
};

/* Whether any is left. What is then spent may overdraw it. */
static inline bool allowance_remains(struct allowance *allowance, struct allowance_terms terms)
{
	uint64_t seconds = (clock_now() - allowance->refilled_ns) / NS_PER_S;

	allowance->spent -= MIN(allowance->spent, seconds * terms.per_second);
	allowance->refilled_ns += seconds * NS_PER_S;
	return allowance->spent < terms.at_once;
}
