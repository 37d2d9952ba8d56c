#include "aggregate/request_totals.h"

#include <math.h>
#include <string.h>

#include "aggregate/parts.h"
#include "base/clock.h"

#define BUCKET_RATIO 1.02

/* A count of samples seldom falls short by more than this many standard deviations. */
#define SLACK_DEVIATIONS 3

static bool is_named(const void *total, const void *name)
{
	return !strcmp(((const struct request_total *)total)->name, name);
}

static size_t bucket_of(uint64_t duration_ns)
{
	double bucket = log((double)MAX(duration_ns, NS_PER_US) / NS_PER_US) / log(BUCKET_RATIO);

	return MIN((size_t)bucket, REQUEST_BUCKETS - 1);
}

void request_totals_add(struct request_totals *totals, const struct thread_event *event, bool slow)
{
	const struct request *request = event->request;
	uint64_t hash = hash_text(request->name, 0);
	struct request_total *total = table_find(&totals->by_name, hash, is_named, request->name);

	if (!total) {
		total = xcalloc(1, sizeof(*total));
		total->name = xstrdup(request->name);
		table_insert(&totals->by_name, hash, total);
	}
	total->count++;
	total->duration_ns += event->duration_ns;
	total->lost_ns += slow ? event->duration_ns : 0;
	total->longest_ns = MAX(total->longest_ns, event->duration_ns);
	total->histogram[bucket_of(event->duration_ns)]++;
	vec_for_each(request->parts, part)
		parts_add(&total->parts, part);
}

static void total_free(void *item)
{
	struct request_total *total = item;

	parts_release(&total->parts);
	free(total->name);
	free(total);
}

void request_totals_release(struct request_totals *totals)
{
	table_release(&totals->by_name, total_free);
}

static int most_lost_first(const void *a, const void *b)
{
	const struct request_total *one = *(void *const *)a, *other = *(void *const *)b;

	return (one->lost_ns < other->lost_ns) - (one->lost_ns > other->lost_ns)
		       ?: (one->duration_ns < other->duration_ns) - (one->duration_ns > other->duration_ns)
		       ?: strcmp(one->name, other->name);
}

request_total_list request_totals_rank(const struct request_totals *totals)
{
	request_total_list ranked = { 0 };
	const struct request_total *total;

	table_for_each(&totals->by_name, total)
		vec_push(&ranked, total);
	vec_sort(&ranked, most_lost_first);
	return ranked;
}

uint64_t request_total_percentile(const struct request_total *total, double share)
{
	uint64_t rank = (uint64_t)ceil(share * (double)total->count), below = 0;
	size_t bucket = 0;

	if (rank >= total->count)
		return total->longest_ns;
	while (bucket < REQUEST_BUCKETS - 1 && (below += total->histogram[bucket]) < rank)
		bucket++;
	return MIN((uint64_t)(NS_PER_US * pow(BUCKET_RATIO, (double)bucket + 0.5)),
		   total->longest_ns);
}

part_list request_total_parts(const struct request_total *total, uint64_t period_ns)
{
	double deviation_ns = sqrt((double)total->duration_ns * (double)period_ns);

	return parts_fit(&total->parts, total->duration_ns,
			 MIN((uint64_t)(SLACK_DEVIATIONS * deviation_ns), total->duration_ns / 2));
}
