/* One slow request, for a person or as a line of JSON; and the table of all requests. */
#pragma once

#include <stdio.h>

#include "aggregate/request_totals.h"

struct request_style {
	bool colour;
	uint64_t wall_offset_ns; /* from the clock of requests to the time of day */
	uint64_t period_ns;	 /* of the samples */
};

void request_print(FILE *out, const struct thread_event *event, const struct request_style *style);
void request_print_json(FILE *out, const struct thread_event *event,
			const struct request_style *style);

void request_totals_print(FILE *out, const request_total_list *totals, size_t rows,
			  const struct request_style *style);
void request_totals_print_json(FILE *out, const request_total_list *totals,
			       const struct request_style *style);
