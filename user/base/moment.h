/* Times of day and dates, as a user gives them to --since and --until. */
#pragma once

#include "base/error.h"

/* Nanoseconds since the epoch. An end that is 0 is open. */
struct time_range {
	uint64_t since_ns, until_ns;
};

/*
 * Either text may be NULL or empty. Reads "now", "10m" (ago), "03:05[:07]" (the last such local
 * time; for `until`, the first after a `since` that names a time), "2025-03-01[ 03:05[:07]]" with
 * an optional zone, and "@1740798300".
 */
int time_range_parse(const char *since, const char *until, uint64_t now_ns,
		     struct time_range *range, struct error *error);

/* Whether it has an instant in common with [start, end), or holds `start`. */
bool time_range_overlaps(const struct time_range *range, uint64_t start_ns, uint64_t end_ns);

/* "2025-03-01 03:05:07", in local time. It lasts to the end of the expression. */
#define moment_text(ns) (moment_format(ns).text)

struct moment_buffer {
	char text[32];
};

struct moment_buffer moment_format(uint64_t wall_ns);
