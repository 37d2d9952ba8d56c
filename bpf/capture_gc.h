/* Adds the statistics of CPython's collector to a sample. */
#pragma once

#include "bpf/walk/cpython_gc.h"

/* Those of a generation, as of its last collection. */
static __always_inline void gc_totals_read(struct walk *walk, __u64 collector, __u32 generation,
					   struct gc_totals *to)
{
	const struct latency_layout *layout = &walk->layout.latency;
	__u64 at = collector + layout->gc_stats;
	__u64 entries = generation ? layout->old_entries : layout->young_entries;
	__u8 index = 0;

	if (layout->stats_sequence)
		walk_read_word(walk, &at, at);
	if (generation)
		at += layout->young_size + (generation - 1) * layout->old_size;
	if (entries > 1)
		walk_read(walk, &index, sizeof(index), at + entries * layout->entry_size);
	walk_read(walk, to, sizeof(*to),
		  at + index * layout->entry_size + layout->entry_collections);
}

/* `place` is a generation, plus GENERATIONS for how it stood before a collection. */
__noinline int gc_total_push(__u32 cpu, __u32 place, __u32 member, __u64 value)
{
	struct walk *walk = walk_of(cpu);

	if (walk)
		walk_push(walk, WORD_GC_TOTAL, GC_TOTAL(place, member, value));
	return 0;
}

static __always_inline void gc_totals_push(struct walk *walk, __u32 place,
					   const struct gc_totals *totals)
{
	for (__u32 member = 0; member < GC_TOTAL_MEMBERS; member++)
		gc_total_push(walk->cpu, place, member, ((const __u64 *)totals)[member]);
}

/* Not inlined, for its stack would count against the walker's. */
__noinline int capture_gc_totals(__u32 cpu, __u64 collector)
{
	struct walk *walk = walk_of(cpu);

	for (__u32 generation = 0; walk && generation < GENERATIONS; generation++) {
		struct gc_totals totals;

		gc_totals_read(walk, collector, generation, &totals);
		gc_totals_push(walk, generation, &totals);
	}
	return 0;
}
