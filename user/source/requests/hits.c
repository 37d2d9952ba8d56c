#include "source/requests/hits.h"

/* A server may exceed its share in a burst, if it keeps to it over some seconds. */
static const struct budget_terms terms = {
	.at_once = 200 * NS_PER_MS,
	.per_second = NS_PER_S / 100 * HITS_PERCENT_MAX,
};

/* A function in a tight loop spends its time in little but hits, and need not use that up first. */
#define WINDOW_NS (150 * NS_PER_MS)
#define WINDOW_SPENT_MAX_NS (WINDOW_NS / 3)

bool hits_count(struct hits *hits, uint64_t time_ns, uint64_t cost_ns)
{
	if (time_ns > hits->window_start_ns + WINDOW_NS) {
		hits->window_start_ns = time_ns;
		hits->window_spent_ns = 0;
	}
	hits->window_spent_ns += cost_ns;
	hits->budget.spent += cost_ns;
	return hits->window_spent_ns < WINDOW_SPENT_MAX_NS &&
	       budget_remains_at(&hits->budget, terms, time_ns);
}
