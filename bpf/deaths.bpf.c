/*
 * Takes the stacks of a process that a signal kills.
 *
 * Each of its threads is given a SIGKILL on its way out, while the memory is still there, and takes
 * its own stack then. Where that would be too late or may never come, one thread takes them all.
 */
#include "bpf/abi/deaths.h"
#include "bpf/event.h"
#include "vmlinux/signal.h"

/* They have the same numbers on x86-64 and arm64. */
enum {
	SIGHUP = 1,
	SIGINT,
	SIGABRT = 6,
	SIGKILL = 9,
	SIGPIPE = 13,
	SIGTERM = 15
};
enum {
	SIGCHLD = 17,
	SIGURG = 23,
	SIGWINCH = 28
};
enum {
	SI_USER = 0,
	SI_QUEUE = -1,
	SI_TKILL = -6
};
enum {
	SIG_DFL,
	SIG_IGN
};

#define EXIT_SIGNAL(code) ((code)&0x7f)
#define THREADS_WALKED_MAX 256
#define RERAISE_NS 5000000000

struct origin_key {
	__u32 pid, signal;
};

MAP(origins, LRU_HASH, TERMINATIONS_MAX, struct origin_key, struct signal_origin);
MAP(terminations, LRU_HASH, TERMINATIONS_MAX, __u32, struct termination);

/* Four signals ask for a shutdown, as systemd has it too. The others end no process. */
static __always_inline bool signal_means_death(__u32 signal)
{
	return signal && signal != SIGHUP && signal != SIGINT && signal != SIGPIPE &&
	       signal != SIGTERM && signal != SIGWINCH && (signal < SIGCHLD || signal > SIGURG);
}

static __always_inline struct signal_struct___dying *current_group(void)
{
	return (void *)BPF_CORE_READ(task_current(), signal);
}

static __always_inline bool is_python(__u32 pid)
{
	const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

	return process && process_runs_python(process);
}

static __always_inline long mm_counter(struct mm_struct *mm, const int kind)
{
	struct mm_struct___counted_5_10 *old = (void *)mm;
	struct mm_struct___counted *new = (void *)mm;
	struct percpu_counter *counter;
	long pages = 0;

	if (bpf_core_type_exists(struct mm_rss_stat)) {
		bpf_probe_read_kernel(&pages, sizeof(pages), (long *)&old->rss_stat + kind);
	} else {
		counter = (void *)new + bpf_core_field_offset(new->rss_stat) +
			  kind *(__u64)bpf_core_type_size(struct percpu_counter);
		pages = BPF_CORE_READ(counter, count);
	}
	return pages > 0 ? pages : 0;
}

static __always_inline __u64 task_resident_pages(struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	return mm_counter(mm, MM_FILEPAGES) + mm_counter(mm, MM_ANONPAGES) +
	       mm_counter(mm, MM_SHMEMPAGES);
}

static __always_inline void death_send(struct walk *walk, __u64 time_ns)
{
	event_allow_no_stack(walk);
	event_detail(walk, DETAIL_DEATH, time_ns & DETAIL_MAX);
	capture_end(walk);
}

static __always_inline void death_capture_own(__u64 time_ns)
{
	struct walk *walk = capture_begin(TRIGGER_DEATH, 0);

	if (walk) {
		capture_stack(walk);
		death_send(walk, time_ns);
	}
}

/* Any thread of the current process can be walked, unless that takes its registers. */
__noinline int death_walk(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct walk *walk = walk_of(bpf_get_smp_processor_id());

	if (!walk || walk->layout.needs_registers)
		return 0;
	walk->thread = (struct thread_memo){ .instance = walk->instance };
	walk->thread_pointer = task_thread_pointer(task);
	if (walk_option(walk, WALK_REQUESTS))
		request_begin(walk, bpf_map_lookup_elem(&request_plans, &walk->sample.pid));
	walk_runtime(walk);
	if (walk_option(walk, WALK_REQUESTS))
		request_walk(walk);
	return 0;
}

/* The walker leaves room for one call above it, so these two are called beside it. */
__noinline int death_begin(__u64 task)
{
	struct walk *walk = capture_begin(TRIGGER_DEATH, 0);

	if (walk)
		walk->sample.tid = task_tid((struct task_struct *)task);
	return walk != NULL;
}

__noinline int death_end(__u64 time_ns)
{
	struct walk *walk = walk_of(bpf_get_smp_processor_id());

	if (walk)
		death_send(walk, time_ns);
	return 0;
}

static __always_inline void death_capture_all(__u64 time_ns)
{
	struct signal_struct___dying *group = current_group();
	struct list_head *head = (void *)group + bpf_core_field_offset(group->thread_head);
	__u64 offset = bpf_core_field_offset(((struct task_struct___dying *)0)->thread_node);
	struct list_head *node = BPF_CORE_READ(head, next);

	WALK_ROLLED for (int count = 0; count < THREADS_WALKED_MAX && node != head; count++)
	{
		if (death_begin((__u64)node - offset)) {
			death_walk((__u64)node - offset);
			death_end(time_ns);
		}
		node = BPF_CORE_READ(node, next);
	}
}

/* Notes what ends the current process, unless that is known already. */
__noinline int termination_begin(__u32 pid, __u32 signal, __u32 handled)
{
	const struct termination *known = bpf_map_lookup_elem(&terminations, &pid);
	struct origin_key key = { pid, signal };
	const struct signal_origin *origin = bpf_map_lookup_elem(&origins, &key);
	struct termination termination;

	if (known && !known->handled && !known->exited)
		return 0;
	__builtin_memset(&termination, 0, sizeof(termination));
	termination.time_ns = bpf_ktime_get_ns();
	termination.signal = signal;
	termination.handled = handled;
	if (origin)
		termination.origin = *origin;
	if (!termination.origin.resident_pages)
		termination.origin.resident_pages = task_resident_pages(task_current());
	bpf_map_update_elem(&terminations, &pid, &termination, BPF_ANY);
	return 0;
}

static __always_inline bool is_sent_by_process(__u64 info)
{
	int code;

	if (info == SEND_SIG_NOINFO || info == SEND_SIG_PRIV)
		return info == SEND_SIG_NOINFO;
	code = BPF_CORE_READ((struct kernel_siginfo *)info, si_code);
	return code == SI_USER || code == SI_QUEUE || code == SI_TKILL;
}

__noinline int origin_note(__u64 target, __u32 pid, __u32 signal, __u32 by_process)
{
	struct origin_key key = { pid, signal };
	const struct signal_origin *earlier = bpf_map_lookup_elem(&origins, &key);
	struct task_struct___dying *sender = (void *)BPF_CORE_READ(task_current(), group_leader);
	struct signal_origin origin;

	__builtin_memset(&origin, 0, sizeof(origin));
	origin.time_ns = bpf_ktime_get_ns();
	origin.own_tid = current_pid() == pid ? current_tid() : 0;

	/* A handler such as faulthandler's raises its signal again, and is not the cause. */
	if (earlier && origin.own_tid && by_process &&
	    origin.time_ns - earlier->time_ns < RERAISE_NS)
		return 0;
	origin.resident_pages = task_resident_pages((struct task_struct *)target);
	origin.by_process = by_process;
	if (by_process) {
		origin.pid = current_pid();
		BPF_CORE_READ_STR_INTO(&origin.name, sender, comm);
	}
	bpf_map_update_elem(&origins, &key, &origin, BPF_ANY);
	return 0;
}

/* This runs in the sender. Returns the pid of the Python process that is threatened, or 0. */
static __always_inline __u32 signal_sent(struct bpf_raw_tracepoint_args *context)
{
	__u64 info = context->args[1], target = context->args[2];
	__u32 signal = context->args[0], result = context->args[4], pid;

	if (!signal_means_death(signal) || result != TRACE_SIGNAL_DELIVERED)
		return 0;
	pid = task_pid((struct task_struct *)target);
	if (!is_python(pid))
		return 0;
	origin_note(target, pid, signal, is_sent_by_process(info));
	return pid;
}

SEC("raw_tp/signal_generate")
int pybpf_signal(struct bpf_raw_tracepoint_args *context)
{
	signal_sent(context);
	return 0;
}

/* In its place, for a kernel whose OOM reaper has no timer and takes the memory at once. */
SEC("raw_tp/signal_generate")
int pybpf_signal_oom(struct bpf_raw_tracepoint_args *context)
{
	__u32 pid = signal_sent(context), signal = context->args[0];
	const struct termination *termination;

	if (!pid || signal != SIGKILL || context->args[1] != SEND_SIG_PRIV || pid != current_pid())
		return 0;
	termination_begin(pid, signal, false);
	termination = bpf_map_lookup_elem(&terminations, &pid);
	if (termination)
		death_capture_all(termination->time_ns);
	return 0;
}

SEC("raw_tp/signal_deliver")
int pybpf_deliver(struct bpf_raw_tracepoint_args *context)
{
	struct signal_struct___dying *group = current_group();
	__u32 signal = context->args[0], pid;
	const struct termination *termination;
	__u64 handler = SIG_DFL;

	/* A plain exit or an exec also ends the other threads with a SIGKILL. */
	if (signal == SIGKILL)
		signal = EXIT_SIGNAL(BPF_CORE_READ(group, group_exit_code));
	else if (signal_means_death(signal))
		bpf_probe_read_kernel(&handler, sizeof(handler), (void *)context->args[2]);
	if (!signal_means_death(signal) || handler == SIG_IGN || (handler && signal != SIGABRT))
		return 0;
	pid = current_pid();
	if (!is_python(pid) || !current_in_scope(pid) ||
	    (handler && !event_limit_admits(bpf_ktime_get_ns(), false)))
		return 0;
	termination_begin(pid, signal, handler != SIG_DFL);
	termination = bpf_map_lookup_elem(&terminations, &pid);
	if (!termination)
		return 0;
	death_capture_own(termination->time_ns);
	if (handler)
		death_capture_all(termination->time_ns);
	return 0;
}

SEC("raw_tp/sched_process_exit")
int pybpf_died(void *context)
{
	struct signal_struct___dying *group = current_group();
	__u32 pid = current_pid();
	struct termination *termination = bpf_map_lookup_elem(&terminations, &pid);

	if (!termination || termination->exited ||
	    BPF_CORE_READ(task_current(), signal, live.counter))
		return 0;
	/* The kernel also marks a process that asks for memory while something else kills it. */
	termination->oom = termination->signal == SIGKILL && !termination->origin.by_process &&
			   BPF_CORE_READ(group, oom_mm);
	termination->exit_code = BPF_CORE_READ(group, group_exit_code);
	termination->exited = true;
	return 0;
}
