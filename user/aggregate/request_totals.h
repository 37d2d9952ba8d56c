/* Requests, added up by name. */
#pragma once

#include "base/table.h"
#include "model/event.h"

/* Each bucket is 2% wider than the last, from a microsecond up to a few days. */
#define REQUEST_BUCKETS 1344

struct request_total {
	char *name;
	uint64_t count, duration_ns, longest_ns;
	uint64_t lost_ns; /* in those that were slow */
	part_list parts;
	uint32_t histogram[REQUEST_BUCKETS];
};

/* All zeroes is an empty one. The source bounds the number of names. */
struct request_totals {
	struct table by_name;
};

typedef VEC(const struct request_total *) request_total_list;

void request_totals_add(struct request_totals *totals, const struct thread_event *event, bool slow);
void request_totals_release(struct request_totals *totals);

/* By the time lost in slow requests, and then by the time in all. */
request_total_list request_totals_rank(const struct request_totals *totals);

/* The duration that this share of them do not exceed, to within 1%. */
uint64_t request_total_percentile(const struct request_total *total, double share);

/* As parts_fit(), for samples with this period. */
part_list request_total_parts(const struct request_total *total, uint64_t period_ns);
