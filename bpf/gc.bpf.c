/*
 * Times each run of CPython's collector, from a hardware watchpoint on its `collecting` flag.
 * That needs no symbol, and changes no byte of the target.
 */

/* The kernel's own struct of that name is declared in vmlinux/. */
#define pt_regs pt_regs_of_user_api
#include <linux/bpf_perf_event.h>
#undef pt_regs

#include "bpf/event.h"

const volatile __u64 threshold_ns = 0;

__u64 strays; /* writes to a watched address by a process in which it is not watched */

MAP(collections, HASH, COLLECTORS_MAX, struct collector_key, struct collection_state);
MAP(totals, PERCPU_ARRAY, 1, __u32, struct collection_totals);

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
	walk->thread_pointer = current_thread_pointer();
	if (cpython_find_thread(walk))
		walk->thread.collecting_frame = walk->cpython.frame;
	if (memo)
		*memo = walk->thread;
	else
		bpf_map_update_elem(&threads, &tid, &walk->thread, BPF_ANY);
}

static __always_inline void collection_begin(struct walk *walk, struct collection_state *collection,
					     __u64 collector)
{
	collection->tid = walk->sample.tid;
	collection->since_ns = walk->sample.time_ns;
	if (!walk->layout.latency.gc_frame)
		thread_mark(walk, true);
	for (__u32 generation = 0; threshold_ns && generation < GENERATIONS; generation++)
		gc_totals_read(walk, collector, generation, &collection->before[generation]);
}

/* Returns whether there is a sample to send. */
static __always_inline bool collection_end(struct walk *walk, struct collection_state *collection,
					   __u64 collector)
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
	if (!threshold_ns || length < threshold_ns ||
	    !event_limit_admits(walk->sample.time_ns, true))
		return false;
	capture_stack(walk);
	event_allow_no_stack(walk);
	capture_gc_totals(walk->cpu, collector);
	for (__u32 generation = 0; generation < GENERATIONS; generation++)
		gc_totals_push(walk, GENERATIONS + generation, &collection->before[generation]);
	event_detail(walk, DETAIL_GC_NS, length);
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
	walk = capture_begin(TRIGGER_GC, 0);
	if (!walk)
		return 0;
	if (watched_store(current_saved_registers(), flag, &collecting)) {
		__u64 collector = flag - walk->layout.latency.gc_collecting;

		if (collecting == 1 && !collection->tid)
			collection_begin(walk, collection, collector);
		else if (!collecting && collection->tid == walk->sample.tid)
			send = collection_end(walk, collection, collector);
		else if (!collecting)
			collection->tid = 0;
	}
	if (send)
		event_end(walk, true);
	else
		walk_release(walk);
	return 0;
}
