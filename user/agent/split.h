/* Divides a window into parts that each fit in one request. */
#pragma once

#include "aggregate/copier.h"

#define SPLIT_SAMPLES_MAX 16000 /* Pyroscope's limit for one profile */

struct split_rules {
	/* A part has one service and one state, and no events. Else it keeps processes together. */
	bool by_service;

	/* As pprof before compression, which is how Pyroscope counts an OTLP request too. */
	size_t bytes_max;
};

/* One sample of a request: an event, a link, or what an entry has unlinked. */
struct split_item {
	uint32_t group; /* a part is within one group */
	int pid;
	bool is_event;
	uint32_t id;   /* for profile_entry() or profile_event() */
	uint32_t link; /* for profile_link(), or 0 */
};

/* Of an item that is no event. */
uint64_t split_item_count(const struct profile *window, const struct split_item *item);

/* The copier is from the window. */
void split_item_copy(const struct profile *window, const struct split_item *item,
		     struct copier *copier);

/* A window with nothing in it has no parts. The same window always gives the same parts. */
struct split {
	const struct profile *window;
	VEC(struct split_item) items;
	VEC(struct split_part {
		const struct split_item *items;
		size_t count;
	})
	parts;
};

struct split split_window(const struct profile *window, const struct split_rules *rules);
void split_release(struct split *split);
