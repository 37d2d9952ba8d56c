/* Times of day and dates, as a user gives them to --since and --until. */
#pragma once

#include "base/error.h"

/* Nanoseconds since the epoch. An end that is 0 is open. */
struct time_range {
	uint64_t since_ns, until_ns;
};

/*
 * Either text may be NULL or empty. Reads an age ("10m", "2 hours ago", "now"), "@1740798300", or
 * a day, a time of day or both, with an optional zone ("yesterday 3pm", "2025-03-01 03:05:07,250
 * UTC"). A time of day alone is the last such; for `until`, the first after a `since` that is no
 * age.
 */
int time_range_parse(const char *since, const char *until, uint64_t now_ns,
		     struct time_range *range, struct error *error);

/* The same for a user in another zone, such as "+02:00". NULL or empty means this host's. */
int time_range_parse_in(const char *zone, const char *since, const char *until, uint64_t now_ns,
			struct time_range *range, struct error *error);

/* Whether the text is a bare number too large to be meant as an age. If so, fills in a warning. */
bool moment_looks_like_timestamp(const char *text, struct error *warning);

/* Whether it has an instant in common with [start, end), or holds `start`. */
bool time_range_overlaps(const struct time_range *range, uint64_t start_ns, uint64_t end_ns);

/* How much of [start, end) lies in it. */
uint64_t time_range_overlap(const struct time_range *range, uint64_t start_ns, uint64_t end_ns);

/* "2025-03-01 03:05:07", in local time. It lasts to the end of the expression. */
#define moment_text(ns) (moment_format(ns).text)

struct moment_buffer {
	char text[32];
};

struct moment_buffer moment_format(uint64_t wall_ns);
