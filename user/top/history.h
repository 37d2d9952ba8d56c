/* The samples of a run that may last for days, in bounded memory. */
#pragma once

#include "aggregate/profile.h"

/* What its stacks and names may weigh, and how many samples may keep their time. */
#define HISTORY_BYTES_MAX (16 << 20)
#define HISTORY_TICKS_MAX (1 << 18)

/* The longest stretch of the past, short of all of it, that can be asked for. */
#define HISTORY_SPAN_NS (60 * 1000000000ULL)

struct history {
	struct profile *profile;
	uint64_t start_ns; /* every sample since then is counted */
	uint64_t timed_ns; /* every sample since then has its time */

	size_t bytes;
	size_t entries, frames, labels; /* how many of each are in `bytes` */
};

typedef bool labels_test_fn(const struct labels *labels, const void *context);

/* Starts afresh. `history` may be all zeroes. */
void history_reset(struct history *history, uint64_t now_ns);
void history_release(struct history *history);

/* When it is full, the oldest samples first lose their times, and then are forgotten. */
void history_add(struct history *history, const struct sample *sample);

/*
 * A copy of the last `span_ns`, or of everything for 0. Its start_ns and duration_ns tell what it
 * really covers.
 */
struct profile *history_recent(const struct history *history, uint64_t span_ns, uint64_t now_ns);

/* A copy of the samples whose labels pass a test. */
struct profile *history_select(const struct profile *profile, labels_test_fn *test,
			       const void *context);
