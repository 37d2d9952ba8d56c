/* What a runtime has noted of one generation of its collector, after one collection. */
#pragma once

#include "base/vec.h"

/* The counts and the duration are totals since the interpreter began. */
struct gc_record {
	int generation;
	int64_t interpreter;
	int64_t collections, collected, uncollectable;

	bool timed; /* the runtime keeps the rest too */
	int64_t start_ns, stop_ns, candidates, heap_size;
	double seconds;
};

typedef VEC(struct gc_record) gc_record_list;
