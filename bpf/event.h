/* What the programs that report events have in common. */
#pragma once

#include "bpf/capture.h"

MAP(event_limits, PERCPU_ARRAY, 1, __u32, struct event_limit);

static __always_inline struct event_limit *event_limit_here(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&event_limits, &zero);
}

/* Whether this CPU may take another stack in this second. One for an event is counted if not. */
static __always_inline bool event_limit_admits(__u64 now, bool is_event)
{
	struct event_limit *limit = event_limit_here();

	if (!limit)
		return false;
	if (limit->second != now / 1000000000) {
		limit->second = now / 1000000000;
		limit->sent = 0;
	}
	/* Mere samples run out first, so that they cannot crowd out an event. */
	if (limit->sent < (is_event ? EVENTS_PER_SECOND : EVENTS_PER_SECOND / 2)) {
		limit->sent++;
		return true;
	}
	limit->left_out += is_event;
	return false;
}

/* As capture_end(). An event that is lost is counted, unless its thread runs no Python. */
static __always_inline void event_end(struct walk *walk, bool is_event)
{
	enum loss loss = capture_end(walk);
	struct event_limit *limit;

	if (!is_event || !loss || loss == LOSS_NO_FRAMES || !(limit = event_limit_here()))
		return;
	if (loss == LOSS_RING_FULL)
		limit->left_out++;
	else
		limit->without_stack++;
}

static __always_inline void event_detail(struct walk *walk, enum detail key, __u64 value)
{
	walk_push(walk, WORD_DETAIL, DETAIL(key, value));
}

/* Lets the record be sent even though its stack could not be read. */
static __always_inline void event_allow_no_stack(struct walk *walk)
{
	if (walk->loss) {
		walk->loss = LOSS_NONE;
		walk->sample.length = 0;
	}
}
