/* An amount to spend that fills up again with time. All zeroes is a full one. */
#pragma once

#include "base/clock.h"

struct budget {
	uint64_t spent;
	uint64_t refilled_ns;
};

struct budget_terms {
	uint64_t at_once, per_second;
};

/* Whether any is left. What is then spent may overdraw it. */
static inline bool budget_remains_at(struct budget *budget, struct budget_terms terms,
				     uint64_t time_ns)
{
	uint64_t seconds = (time_ns - MIN(time_ns, budget->refilled_ns)) / NS_PER_S;

	budget->spent -= MIN(budget->spent, seconds * terms.per_second);
	budget->refilled_ns += seconds * NS_PER_S;
	return budget->spent < terms.at_once;
}

static inline bool budget_remains(struct budget *budget, struct budget_terms terms)
{
	return budget_remains_at(budget, terms, clock_now());
}
