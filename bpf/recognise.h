/* Keeps the `processes` map: which processes run Python, and where its state lies in each. */
#pragma once

#include "bpf/mappings.h"

/* A process that maps code all the time, as a JIT does, is then searched once in this long. */
#define SEARCHES_AT_ONCE 32
#define SEARCH_INTERVAL_NS 500000000
#define SEARCHES_BEFORE_INSPECTION 8

/* One whose interpreter is yet to start is searched more often, for its first two seconds. */
#define STARTING_SEARCHES 128
#define STARTING_INTERVAL_NS 20000000

/* Claims this CPU's walk, unless we have interrupted another program that is using it. */
static __always_inline struct walk *walk_acquire(void)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct walk *walk = walk_of(cpu);

	if (!walk || walk->busy)
		return NULL;
	walk->busy = true;
	barrier();
	walk->cpu = cpu;
	return walk;
}

static __always_inline void walk_release(struct walk *walk)
{
	barrier();
	walk->busy = false;
}

static __always_inline bool process_runs_python(const struct process_state *process)
{
	return process->layout != LAYOUT_NONE && process->layout != LAYOUT_REFUSED;
}

static __always_inline bool process_notify(enum record_kind kind, __u32 pid, bool urgent)
{
	struct raw_notice notice = { kind, pid };

	return ring_send(&notice, sizeof(notice), urgent);
}

/* A title may soon overwrite it, or the process may be gone. Returns how much was copied. */
static __always_inline __u64 process_copy_environment(struct walk *walk, struct mm_struct *mm)
{
	__u64 start = BPF_CORE_READ(mm, env_start), size = BPF_CORE_READ(mm, env_end) - start;

	if (size > ENVIRONMENT_MAX)
		size = ENVIRONMENT_MAX;
	return walk_read_span(walk, walk->process.environment, size, ENVIRONMENT_MAX, start) ? size
											     : 0;
}

/* Describes the current process to user space under `pid`, or the child that it has `forked`. */
static __always_inline void process_announce(struct walk *walk, __u32 pid, bool forked,
					     struct process_state *process)
{
	struct task_struct *task = task_current();
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	struct raw_process *record = &walk->process;
	__u64 start = BPF_CORE_READ(mm, arg_start), size = BPF_CORE_READ(mm, arg_end) - start;

	if (size > ARGUMENTS_MAX)
		size = ARGUMENTS_MAX;
	record->kind = RECORD_PROCESS;
	record->pid = pid;
	record->uid = bpf_get_current_uid_gid();
	record->layout = process->layout;
	record->anchor = process->anchor;
	record->cgroup = bpf_get_current_cgroup_id();
	record->mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
	record->arguments_size =
		walk_read_span(walk, record->arguments, size, ARGUMENTS_MAX, start) ? size : 0;
	record->forked = forked;
	record->parent = task_pid(forked ? task : BPF_CORE_READ(task, real_parent));

	/* execve() puts its path right after the environment. */
	bpf_probe_read_user_str(record->exec_path, EXEC_PATH_MAX,
				(void *)BPF_CORE_READ(mm, env_end));
	size = settings.copy_environment && !forked ? process_copy_environment(walk, mm) : 0;
	bounded(size);
	if (size > ENVIRONMENT_MAX)
		size = 0;
	record->environment_size = size;
	if (ring_send(record, __builtin_offsetof(struct raw_process, environment) + size,
		      settings.announce_at_once))
		process->instance = bpf_get_prandom_u32() | 1;
}

static __always_inline void process_adopt(struct process_state *process,
					  const struct mapping_search *search)
{
	process->unsure = search->claim < CLAIM_POSSIBLE;
	if (process->layout == search->layout && process->anchor == search->anchor)
		return;
	process->instance = 0;
	barrier();
	process->anchor = search->anchor;
	barrier();
	process->layout = search->layout;
}

static __always_inline void process_search(struct walk *walk, __u32 pid,
					   struct process_state *process, struct mm_struct *mm)
{
	const struct mapping_search *search = &walk->search;
	__u32 pages = BPF_CORE_READ(mm, exec_vm);
	bool grown = pages != process->searched_pages;
	bool starting = process->unsure && process->searches < STARTING_SEARCHES;
	__u64 now;

	/* Only a change in the amount of code can have brought an interpreter. */
	if (!grown && !process->unsure)
		return;
	now = bpf_ktime_get_ns();
	if (process->searches >= SEARCHES_AT_ONCE &&
	    now - process->searched_ns < (starting ? STARTING_INTERVAL_NS : SEARCH_INTERVAL_NS))
		return;
	process->searches++;
	process->searched_ns = now;

	mappings_search(walk, mm);
	if (search->claim != CLAIM_NONE)
		process_adopt(process, search);
	if (search->claim >= CLAIM_POSSIBLE || !grown)
		return;
	/* Nearly always, a dormant one is just about to start, and user space need not look. */
	if (search->claim != CLAIM_NONE && process->searches < SEARCHES_BEFORE_INSPECTION)
		return;
	if (!search->unfamiliar || process_notify(RECORD_INSPECT, pid, true))
		process->searched_pages = pages;
}

/* Brings the entry of the current process up to date. Its pid is in the walk's sample. */
WALK_ROUTINE(process_recognise)
{
	struct task_struct *task = task_current();
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	struct process_state *process, blank = { 0 };
	__u32 pid = walk->sample.pid;

	/* The entry of an exiting process has been removed, and must not come back. */
	if (!mm || BPF_CORE_READ(task, flags) & (PF_EXITING | PF_KTHREAD))
		return 0;
	process = bpf_map_lookup_elem(&processes, &pid);
	if (process && process->expected_stack &&
	    process->expected_stack != BPF_CORE_READ(mm, start_stack)) {
		process_notify(RECORD_EXIT, pid, false);
		*process = blank;
	}
	if (!process) {
		bpf_map_update_elem(&processes, &pid, &blank, BPF_NOEXIST);
		process = bpf_map_lookup_elem(&processes, &pid);
	}
	if (!process) {
		COUNT(table_full, 1);
		return 0;
	}
	process->expected_stack = 0;

	if (process->layout == LAYOUT_NONE || process->unsure)
		process_search(walk, pid, process, mm);
	if (process_runs_python(process) && !process->instance)
		process_announce(walk, pid, false, process);
	return 0;
}
