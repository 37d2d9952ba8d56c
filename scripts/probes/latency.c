/* The rows of struct latency_layout: the GIL, and the collector. */
#include "probe.h"

#if SINCE(14)
#include <internal/pycore_interp_structs.h>
#endif

static void gil(void)
{
#ifndef Py_GIL_DISABLED
#if SINCE(12)
	OFFSET(interpreter_gil, PyInterpreterState, ceval.gil);
	static_assert(offsetof(PyInterpreterState, ceval.gil), "0 means that there is none");
#else
	OFFSET(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
#if SINCE(13)
	EXPORTED(interpreter_gil, interpreter_state.ceval_gil);
#endif
	VALUE(gil_size, sizeof(struct _gil_runtime_state));
	OFFSET(gil_holder, struct _gil_runtime_state, last_holder);
	OFFSET(gil_locked, struct _gil_runtime_state, locked);
	OFFSET(gil_switches, struct _gil_runtime_state, switch_number);
	static_assert(offsetof(struct _gil_runtime_state, switch_number) <= 24, "read in one go");
#endif
}

static void collector(void)
{
#if SINCE(9)
	OFFSET(interpreter_gc, PyInterpreterState, gc);
#else
	OFFSET(runtime_gc, _PyRuntimeState, gc);
#endif
	OFFSET(gc_collecting, struct _gc_runtime_state, collecting);
	OFFSET(gc_stats, struct _gc_runtime_state, generation_stats);
#if SINCE(13)
	EXPORTED(interpreter_gc, interpreter_state.gc);
	EXPORTED(gc_collecting, gc.collecting);
#endif
#if SINCE(15)
	OFFSET(gc_frame, struct _gc_runtime_state, frame);
	EXPORTED(gc_frame, gc.frame);
	EXPORTED(gc_stats, gc.generation_stats);
#endif
}

#define FOLLOWS(member, words)                                                                     \
	static_assert(offsetof(struct gc_generation_stats, member) ==                              \
			      offsetof(struct gc_generation_stats, collections) + 8 * (words),     \
		      "struct gc_totals")

static void statistics(void)
{
	VALUE(entry_size, sizeof(struct gc_generation_stats));
	OFFSET(entry_collections, struct gc_generation_stats, collections);
	FOLLOWS(collected, 1);
	FOLLOWS(uncollectable, 2);
#if SINCE(15)
	FOLLOWS(ts_start, -2);
	FOLLOWS(ts_stop, -1);
	FOLLOWS(candidates, 3);
	FOLLOWS(duration, 4);
	FOLLOWS(heap_size, 5);
	VALUE(stats_size, sizeof(struct gc_stats));
#if PY_VERSION_HEX >= 0x030f0100
	OFFSET(stats_sequence, struct gc_stats, update_seq);
#endif
	VALUE(young_size, sizeof(struct gc_young_stats_buffer));
	VALUE(old_size, sizeof(struct gc_old_stats_buffer));
	VALUE(young_entries, GC_YOUNG_STATS_SIZE);
	VALUE(old_entries, GC_OLD_STATS_SIZE);
	EXPORTED(stats_size, gc.generation_stats_size);
#else
	VALUE(stats_size, 3 * sizeof(struct gc_generation_stats));
	VALUE(young_size, sizeof(struct gc_generation_stats));
	VALUE(old_size, sizeof(struct gc_generation_stats));
#endif
}

int main(void)
{
	gil();
	collector();
	statistics();
	return 0;
}
