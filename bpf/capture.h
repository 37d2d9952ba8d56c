/*
 * Takes the current thread's stack, for any trigger:
 *
 *	walk = capture_begin(trigger, count);
 *	if (walk) {
 *		capture_stack(walk);
 *		capture_kernel(walk, context);
 *		capture_end(walk);
 *	}
 */
#pragma once

#include "bpf/capture_gc.h"
#include "bpf/capture_native.h"
#include "bpf/recognise.h"
#include "bpf/walk/request.h"
#include "bpf/walk/runtime.h"

static __always_inline void capture_count(enum loss loss, __u32 count)
{
	struct counters *here = counters_here();
	__u64 index = loss;

	bounded(index);
	if (here && index < LOSS_COUNT) {
		here->taken += count;
		here->losses[index] += count;
	}
}

static __always_inline bool capture_aim(struct walk *walk, const struct process_state *process)
{
	__u32 id = process->layout;

	if (walk->layout_id != id) {
		const struct layout *layout = bpf_map_lookup_elem(&layouts, &id);

		if (!layout)
			return false;
		bpf_probe_read_kernel(&walk->layout, sizeof(walk->layout), layout);
		walk->layout_id = id;
	}
	walk->instance = process->instance;
	walk->anchor = process->anchor;
	return true;
}

/* Returns a walk with an empty sample worth `count`, if this is a Python that we are to observe. */
static __always_inline struct walk *capture_begin(enum trigger trigger, __u32 count)
{
	__u32 pid = current_pid();
	struct process_state *process;
	struct walk *walk;

	if (!pid)
		return NULL;
	/* Only a process in scope gets an entry, but it may leave a cgroup afterwards. */
	process = bpf_map_lookup_elem(&processes, &pid);
	if ((!process || settings.scope == SCOPE_CGROUP) && !current_in_scope(pid))
		return NULL;
	walk = walk_acquire();
	if (!walk) {
		if (process && process->instance)
			capture_count(LOSS_BUSY, count);
		return NULL;
	}
	if (!process || !process->instance || process->unsure) {
		walk->sample.pid = pid;
		process_recognise(walk);
		process = bpf_map_lookup_elem(&processes, &pid);
	}
	if (process && process->instance && capture_aim(walk, process)) {
		walk_begin(walk, pid, current_tid(), bpf_ktime_get_ns());
		walk->sample.trigger = trigger;
		walk->sample.count = count;
		return walk;
	}
	if (process && process->layout == LAYOUT_REFUSED)
		capture_count(LOSS_REFUSED, count);
	else if (process && process->layout != LAYOUT_NONE)
		capture_count(process->instance ? LOSS_NO_PROCESS : LOSS_RING_FULL, count);
	walk_release(walk);
	return NULL;
}

static __always_inline void capture_registers(struct walk *walk)
{
	struct native_registers registers;

	task_user_registers(task_current_typed(), &registers);
	walk->pc = registers.pc;
	walk->sp = registers.sp;
}

/* Fills in the sample, or sets the walk's loss. */
WALK_ROUTINE(capture_stack)
{
	__u32 tid = walk->sample.tid;
	struct thread_memo *memo = bpf_map_lookup_elem(&threads, &tid);
	__u32 sleeps = CURRENT(struct task_struct, nvcsw);

	if (memo && memo->instance == walk->instance) {
		walk->thread = *memo;
		if (sleeps != memo->sleeps)
			COUNT(sleeps, sleeps - memo->sleeps);
	} else {
		walk->thread = (struct thread_memo){ .instance = walk->instance };
	}
	walk->thread.sleeps = sleeps;
	walk->thread_pointer = current_thread_pointer();
	if (walk->layout.needs_registers)
		capture_registers(walk);

	if (walk_option(walk, WALK_REQUESTS))
		request_begin(walk, bpf_map_lookup_elem(&request_plans, &walk->sample.pid));
	walk_runtime(walk);
	if (walk_option(walk, WALK_REQUESTS))
		request_walk(walk);
	if (walk_option(walk, WALK_GC_TOTALS) && !walk->loss && walk->layout.latency.gc_collecting)
		capture_gc_totals(walk->cpu, cpython_collector(walk));
	capture_native(walk);

	/* The memo of an exiting thread has been removed, and must not come back. */
	if (memo)
		*memo = walk->thread;
	else if (!(CURRENT(struct task_struct, flags) & PF_EXITING))
		bpf_map_update_elem(&threads, &tid, &walk->thread, BPF_ANY);
	return 0;
}

/* Sends the sample or counts its loss, and releases the walk. Returns the loss. */
static __always_inline enum loss capture_end(struct walk *walk)
{
	__u64 size = walk_sample_size(walk);
	enum loss loss;

	bounded(size);
	if (!walk->loss &&
	    !(size <= sizeof(walk->sample) &&
	      ring_send(&walk->sample, size, walk->sample.flags & SAMPLE_NEW_THREAD)))
		walk->loss = LOSS_RING_FULL;
	loss = walk->loss;
	capture_count(loss, walk->sample.count);
	walk_release(walk);
	return loss;
}

/* All of it, for a trigger that has nothing to add. */
static __always_inline void capture_sample(enum trigger trigger, void *context)
{
	struct walk *walk = capture_begin(trigger, 1);

	if (walk) {
		capture_stack(walk);
		capture_kernel(walk, context);
		capture_end(walk);
	}
}
