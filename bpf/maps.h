/* The maps and settings that all programs share. User space joins the maps up by name. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/walk/state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings = { 0 };

#define MAP(name, kind, entries, key_type, value_type)                                             \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__uint(max_entries, entries);                                                      \
		__uint(key_size, sizeof(key_type));                                                \
		__uint(value_size, sizeof(value_type));                                            \
	} name SEC(".maps")

MAP(processes, HASH, PROCESSES_MAX, __u32, struct process_state);
MAP(members, HASH, PROCESSES_MAX, __u32, __u8);
MAP(threads, LRU_HASH, THREADS_MAX, __u32, struct thread_memo);
MAP(binaries, LRU_HASH, BINARIES_MAX, struct binary_key, struct binary);
MAP(layouts, HASH, LAYOUTS_MAX, __u32, struct layout);
MAP(task_layouts, HASH, 1, __u32, struct task_layout);
MAP(request_plans, HASH, 1, __u32, struct request_plan);
MAP(scope_cgroup, CGROUP_ARRAY, 1, __u32, __u32);

/* A value of a per-CPU map is limited to 32 KB, so this is a plain one with an entry per CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* for kernel_describe_again() */
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct walk));
} walks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} ring SEC(".maps");

/* By CPU. User space maps it, since a system call for it would be much of a low rate's cost. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct cpu_counters));
} counters SEC(".maps");

static __always_inline struct counters *counters_here(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&counters, &cpu);
}

#define COUNT(counter, amount)                                                                     \
	do {                                                                                       \
		struct counters *counters_ = counters_here();                                      \
		if (counters_)                                                                     \
			counters_->counter += (amount);                                            \
	} while (0)

#define CROWDING_WINDOW_SHIFT 28
#define CROWDING_FREE 64 /* bytes: a notice is never held back */

/* The second half of the ring is rationed, so that one process cannot crowd out the others. */
static __always_inline bool ring_admits(__u32 pid, __u64 size)
{
	struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
	__u32 window = bpf_ktime_get_ns() >> CROWDING_WINDOW_SHIFT;

	if (!process || size <= CROWDING_FREE)
		return true;
	if (process->crowding_window != window)
		process->crowding = 0;
	process->crowding_window = window;
	if (process->crowding > settings.wake_above / 4)
		return false;
	process->crowding += size;
	return true;
}

/* A wake-up costs more than a sample does, so user space comes by on a timer unless it must. */
static __always_inline bool ring_send(void *record, __u64 size, bool urgent)
{
	__u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);

	if (waiting > 2 * settings.wake_above &&
	    !ring_admits(((struct raw_notice *)record)->pid, size))
		return false;
	urgent = urgent || waiting > settings.wake_above;
	return !bpf_ringbuf_output(&ring, record, size,
				   urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
