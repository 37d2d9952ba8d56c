/*
 * Decides which window a receiver is sent next, and when. It does no I/O and reads no clock.
 *
 * Windows go oldest first. An answer seldom tells an outage from a window that will never be taken,
 * so after the oldest has failed a few times, a later one is tried as a probe. If that is taken,
 * the oldest is deferred, and is tried only now and then while the rest go on.
 */
#pragma once

#include "agent/store.h"
#include "base/clock.h"

#define PROBE_AFTER_AMBIGUOUS 4
#define PROBE_AFTER_FAILURES 12 /* about a minute */
#define DEFERRALS_MAX 10	/* about four minutes */

struct queued {
	struct span span;
	uint64_t deferred_until_ns;
	uint64_t accepted_then; /* the backlog's `accepted` when it was last deferred */
	uint16_t failures, ambiguous_failures, deferrals;
	bool lost_a_request;
};

/* All zeroes is an empty one. */
struct backlog {
	VEC(struct queued) windows;
	uint64_t backoff_ns, backoff_until_ns, asked_until_ns;
	uint64_t accepted; /* how many tries have had a request accepted */
	size_t probes;	   /* since the last of those */
	bool probing;
};

/* What came of one try at a window. */
struct outcome {
	bool accepted;	   /* some request of it was */
	bool done;	   /* it is not to be tried again */
	bool ambiguous;	   /* see VERDICT_AMBIGUOUS */
	uint64_t asked_ns; /* by Retry-After, or 0 */
};

void backlog_add(struct backlog *backlog, struct span span);

/* When the next try may be made. UINT64_MAX where there is no window. */
uint64_t backlog_due(const struct backlog *backlog);

/* The place in `windows` of the one to try, once that is due. Adding a window does not move it. */
size_t backlog_next(const struct backlog *backlog, uint64_t now_ns);

/* Whether the request that this window stops at has had its last chance. */
bool backlog_gives_up(const struct backlog *backlog, size_t at);

void backlog_conclude(struct backlog *backlog, size_t at, struct outcome outcome, uint64_t now_ns);
