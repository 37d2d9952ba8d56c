/* The samples that top shows: those of the history, and the counts of those that have left it. */
#pragma once

#include "aggregate/history.h"

/* The longest stretch of the past, short of all of it, that can be asked for. */
#define TOP_SPAN_MAX_NS (60 * 1000000000ULL)

/* What the older counts may take. Past it they are dropped, and "all" starts later. */
#define TOP_OLDER_BYTES_MAX (16 << 20)

struct top_samples {
	struct history *history; /* which the session fills */
	enum mode mode;
	bool gil_only, no_idle;

	uint64_t position, start_ns; /* from which on every sample is counted */
	struct profile *older;
};

/* It must stay where it is. */
void top_samples_init(struct top_samples *samples, enum mode mode, bool gil_only, uint64_t now_ns);
void top_samples_release(struct top_samples *samples);

/* Starts the counts afresh. */
void top_samples_reset(struct top_samples *samples, uint64_t now_ns);

/*
 * A copy of the last `span_ns`, or of everything for 0. Its start_ns and duration_ns tell what it
 * really covers.
 */
struct profile *top_samples_recent(const struct top_samples *samples, uint64_t span_ns,
				   uint64_t now_ns);

typedef bool labels_test_fn(const struct labels *labels, const void *context);

/* A copy of the samples whose labels pass a test. */
struct profile *profile_select(const struct profile *profile, labels_test_fn *test,
			       const void *context);
