/* One request or job, and where its time went. */
#pragma once

#include "model/sample.h"

/* The parts that are no wait's reason. */
#define PART_CPU "cpu"
#define PART_GC "gc"
#define PART_LOOP "loop" /* ready, while its loop or hub ran something else */
#define PART_UNKNOWN "unknown"

struct request_part {
	const char *what; /* static */
	char *peer;	  /* or NULL */
	uint64_t duration_ns;
	uint64_t count; /* of round trips to the peer */
	struct stack stack;
	uint64_t site; /* see aggregate/parts.h */
};

typedef VEC(struct request_part) part_list;

struct request {
	const char *name;
	struct span_ids span;

	/* As they were sampled. parts_fit() makes them add up to the duration. */
	const part_list *parts;
};
