/*
 * Times each run of CPython's collector, from a hardware watchpoint on its `collecting` flag.
 * That needs no symbol, and changes no byte of the target.
 */

/* The kernel's own struct of that name is declared in vmlinux/. */
#define pt_regs pt_regs_of_user_api
#include <linux/bpf_perf_event.h>
#undef pt_regs

#include "bpf/pause.h"

const volatile __u64 threshold_ns = 0;

__u64 strays; /* writes to a watched address by a process in which it is not watched */

MAP(collections, HASH, COLLECTORS_MAX, struct collector_key, struct collection_state);
MAP(totals, PERCPU_ARRAY, 1, __u32, struct collection_totals);

/* The statistics of a generation, as of its last collection. */
static __always_inline void totals_read(struct walk *walk, __u64 flag, __u32 generation,
					struct gc_totals *to)
{
	const struct latency_layout *layout = &walk->layout.latency;
	__u64 at = flag - layout->gc_collecting + layout->gc_stats;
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

/* Tells this thread's samples where [gc] goes. */
static __always_inline void thread_mark(struct walk *walk, bool collecting)
{
	__u32 tid = walk->sample.tid;
	struct thread_memo *memo = bpf_map_lookup_elem(&threads, &tid);

	if (!collecting) {
		if (memo)
			memo->collecting_frame = 0;
		return;
	}
	if (memo && memo->instance == walk->instance)
		walk->thread = *memo;
	else
		walk->thread = (struct thread_memo){ .instance = walk->instance };
	walk->thread_pointer = task_thread_pointer(task_current());
	if (cpython_find_thread(walk))
		walk->thread.collecting_frame = walk->cpython.frame;
	if (memo)
		*memo = walk->thread;
	else
		bpf_map_update_elem(&threads, &tid, &walk->thread, BPF_ANY);
}

static __always_inline void collection_begin(struct walk *walk, struct collection_state *collection,
					     __u64 flag)
{
	collection->tid = walk->sample.tid;
	collection->since_ns = walk->sample.time_ns;
	if (!walk->layout.latency.gc_frame)
		thread_mark(walk, true);
	for (__u32 generation = 0; threshold_ns && generation < GENERATIONS; generation++)
		totals_read(walk, flag, generation, &collection->before[generation]);
}

/* The generation is the one whose count has gone up. */
static __always_inline void
collection_describe(struct walk *walk, const struct collection_state *collection, __u64 flag)
{
	for (__u32 generation = 0; generation < GENERATIONS; generation++) {
		const struct gc_totals *before = &collection->before[generation];
		struct gc_totals after;

		totals_read(walk, flag, generation, &after);
		if (after.collections != before->collections + 1)
			continue;
		pause_detail(walk, DETAIL_GENERATION, generation);
		pause_detail(walk, DETAIL_COLLECTED, after.collected - before->collected);
		pause_detail(walk, DETAIL_UNCOLLECTABLE,
			     after.uncollectable - before->uncollectable);
		if (walk->layout.latency.stats_sequence) {
			pause_detail(walk, DETAIL_CANDIDATES,
				     after.candidates - before->candidates);
			pause_detail(walk, DETAIL_HEAP_SIZE, after.heap_size);
		}
		return;
	}
}

/* Returns whether there is a sample to send. */
static __always_inline bool collection_end(struct walk *walk, struct collection_state *collection,
					   __u64 flag)
{
	__u64 length = walk->sample.time_ns - collection->since_ns;
	__u32 zero = 0;
	struct collection_totals *sum = bpf_map_lookup_elem(&totals, &zero);

	collection->tid = 0;
	thread_mark(walk, false);
	if (sum) {
		sum->count++;
		sum->duration_ns += length;
	}
	if (!threshold_ns || length < threshold_ns || !allowance_spend(walk->sample.time_ns, true))
		return false;
	capture_stack(walk);
	pause_excuse_stack(walk);
	pause_detail(walk, DETAIL_GC_NS, length);
	collection_describe(walk, collection, flag);
	return true;
}

/*
 * A write need not change the flag: a thread that finds it set has still tried to swap it. And a
 * thread may be under two watchpoints for it at once.
 */
SEC("perf_event")
int pybpf_collect(struct bpf_perf_event_data *context)
{
	__u64 flag = context->addr;
	struct collector_key key = { flag, current_pid() };
	struct collection_state *collection = bpf_map_lookup_elem(&collections, &key);
	bool send = false;
	struct walk *walk;
	int collecting;

	if (!collection) {
		strays++;
		return 0;
	}
	walk = capture_begin(0);
	if (!walk)
		return 0;
	if (watched_store(current_saved_registers(), flag, &collecting)) {
		if (collecting == 1 && !collection->tid)
			collection_begin(walk, collection, flag);
		else if (!collecting && collection->tid == walk->sample.tid)
			send = collection_end(walk, collection, flag);
		else if (!collecting)
			collection->tid = 0;
	}
	if (send)
		capture_end(walk);
	else
		walk_release(walk);
	return 0;
}
