/*
 * Times each wait of a Python thread.
 *
 * A thread's stack does not change while it waits, so it is taken afterwards, when the length is
 * known. A wait is worth as many samples as it crosses ticks of abi/ticks.h. That is unbiased,
 * and most short waits cross none and cost no walk.
 */
#include "bpf/abi/syscalls.h"
#include "bpf/abi/ticks.h"
#include "bpf/offcpu_call.h"
#include "bpf/offcpu_gil.h"
#include "bpf/offcpu_lock.h"

/* No pause is made of waits that are all shorter than this, or begins much earlier for one. */
#define NEGLIGIBLE_NS 100000

__u32 armed; /* once both hooks are in place */
__u32 polls_hooked;
__u32 overflowed; /* `waits` has been full, so a missing entry no longer means an old wait */

/* Threads that are no member's, which they never become. Each has one place, by its id. */
#define BYSTANDERS 4096
__u32 bystanders[BYSTANDERS];

MAP(waits, HASH, WAITS_MAX, __u32, struct thread_wait);
MAP(polls, LRU_HASH, POLLS_MAX, struct poll_key, __u64);

/* When this CPU last switched, if the thread that left has read the clock; or else 0. */
MAP(switch_times, PERCPU_ARRAY, 1, __u32, __u64);

static __always_inline __u64 *switch_time(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&switch_times, &zero);
}

static __always_inline bool process_may_have_changed(const struct process_state *process)
{
	return process->layout == LAYOUT_NONE &&
	       process->searched_pages != BPF_CORE_READ(task_current(), mm, exec_vm);
}

/* Whether the current process is a Python in scope. It may just have loaded libpython. */
__noinline int current_is_python(void)
{
	struct walk *walk;

	if (BPF_CORE_READ(task_current(), flags) & (PF_EXITING | PF_KTHREAD))
		return false;
	walk = capture_begin(TRIGGER_NONE, 0);
	if (walk)
		walk_release(walk);
	return walk != NULL;
}

/* All that the threads of other processes pay for, where the targets are a list of them. */
static __always_inline bool is_bystander(__u32 id)
{
	return settings.scope == SCOPE_MEMBERS && bystanders[id % BYSTANDERS] == id;
}

static __always_inline bool process_may_be_python(__u32 pid, __u32 id)
{
	const struct process_state *process;

	if (settings.scope == SCOPE_MEMBERS && !current_in_scope(pid)) {
		if (!(CURRENT(struct task_struct, flags) & PF_EXITING))
			bystanders[id % BYSTANDERS] = id;
		return false;
	}
	process = bpf_map_lookup_elem(&processes, &pid);
	return process ? process_runs_python(process) || process_may_have_changed(process)
		       : current_in_scope(pid);
}

static __always_inline struct thread_wait *thread_add(__u32 id)
{
	static const struct thread_wait blank; /* older kernels allow little stack */
	struct thread_wait *thread;
	__u32 pid = current_pid();

	if (!process_may_be_python(pid, id) || !current_is_python())
		return NULL;
	bpf_map_update_elem(&waits, &id, &blank, BPF_ANY);
	thread = bpf_map_lookup_elem(&waits, &id);
	if (!thread) {
		overflowed = true;
		COUNT(table_full, 1);
		return NULL;
	}
	thread->pid = pid;
	thread->tid = current_tid();
	return thread;
}

static __always_inline void thread_remove(void)
{
	__u32 id = current_id();
	struct thread_wait *thread = bpf_map_lookup_elem(&waits, &id);

	bystanders[id % BYSTANDERS] = 0;
	if (!thread)
		return;
	gil_wait_end(thread);
	bpf_map_delete_elem(&waits, &id);
}

/* A thread that collects and then blocks would not be seen to have finished until it woke. */
static __always_inline void collection_follow(__u64 now)
{
	struct walk *walk = walk_of(bpf_get_smp_processor_id());

	if (!walk || !(walk->sample.flags & SAMPLE_GC_RUNNING) ||
	    walk->sample.tid != current_tid() || !event_limit_admits(now, false))
		return;
	walk = capture_begin(TRIGGER_GC_BLOCKED, 0);
	if (walk) {
		capture_stack(walk);
		capture_end(walk);
	}
}

SEC("raw_tp/sched_switch")
int pybpf_leave(struct bpf_raw_tracepoint_args *context)
{
	__u32 id = current_id();
	bool preempted = context->args[0];
	__u64 *switched_ns = switch_time();
	struct thread_wait *thread;

	if (!switched_ns)
		return 0;
	*switched_ns = 0;
	if (!id || !armed || is_bystander(id))
		return 0;
	thread = bpf_map_lookup_elem(&waits, &id) ?: thread_add(id);
	if (!thread)
		return 0;
	thread->since_ns = *switched_ns = bpf_ktime_get_ns();
	thread->state = preempted ? 0 : current_state();
	thread->run_delay = current_run_delay();
	thread->ran_ns = current_ran_ns();
	thread->held_back = current_held_back(thread->state);
	if (thread->gil_since_ns && !gil_wait_goes_on(thread, thread->since_ns))
		gil_wait_end(thread);
	if (settings.walk_options & WALK_GC_TOTALS && !preempted)
		collection_follow(thread->since_ns);
	return 0;
}

/* A wait that has just ended. */
struct wait {
	struct syscall call;
	__u64 since, now;
	__u32 flags, periods;
};

static __always_inline void wait_describe(struct walk *walk, const struct thread_wait *thread,
					  struct wait *wait)
{
	__u64 length = wait->now - wait->since, queued = current_run_delay() - thread->run_delay;

	if (wait->flags & WAITED_SINCE_BEFORE)
		queued = 0;
	else if (!thread->state || queued > length)
		queued = length;

	/* A CPU would have been of no use to it. */
	if (wait->flags & WAITED_FOR_GIL && gil_is_locked(thread))
		queued = 0;
	if (thread->state & TASK_UNINTERRUPTIBLE)
		wait->flags |= WAITED_UNINTERRUPTIBLY;
	if (thread->state & TASK_STOPPED_OR_TRACED)
		wait->flags |= WAITED_STOPPED;
	if (wanted.mutexes && wait->call.number == __NR_futex && !(wait->flags & WAITED_FOR_GIL) &&
	    (length - queued >= MUTEX_WAIT_MIN_NS || wait->flags & WAITED_SINCE_BEFORE)) {
		wait->flags |= futex_mutex_flag(wait->call.arguments[0]);
		event_detail(walk, DETAIL_FUTEX, wait->call.arguments[0]);
	}
	wait->flags |= call_describe(walk, &wait->call) | thread->held_back;
	event_detail(walk, DETAIL_RAN_NS, current_ran_ns());
	event_detail(walk, DETAIL_WAIT, wait->flags);
	event_detail(walk, DETAIL_BLOCKED_NS, length - queued);
	event_detail(walk, DETAIL_QUEUED_NS, queued);
}

/* Decides whether it was for the GIL, and returns whether it is a pause to report. */
static __always_inline bool wait_judge(struct thread_wait *thread, struct wait *wait)
{
	bool unseen = wait->flags & WAITED_SINCE_BEFORE;

	if ((thread->state || unseen || thread->gil_since_ns) &&
	    gil_contains(thread, &wait->call)) {
		wait->flags |= WAITED_FOR_GIL;
		thread->gil_taking |= wanted.gil_waits && gil_is_condition(thread, &wait->call);
		return wanted.gil_waits && gil_wait_extend(thread, wait->since, wait->now);
	}
	if (thread->gil_since_ns && !thread->state) {
		/* Preempted between two tries. */
		wait->flags |= WAITED_FOR_GIL;
		return gil_wait_extend(thread, wait->since, wait->now);
	}
	if (thread->gil_since_ns)
		gil_wait_end(thread);
	return wanted.long_waits && (unseen || wait->now - wait->since >= wanted.threshold_ns);
}

static __always_inline void wait_take(void *context, struct thread_wait *thread, struct wait *wait)
{
	struct walk *walk;
	bool is_event, is_sample;

	if (wait->call.number == __NR_futex && gil_is_to_be_located(thread) &&
	    (walk = capture_begin(TRIGGER_NONE, 0))) {
		capture_stack(walk);
		gil_locate(thread, walk);
		walk_release(walk);
	}
	is_event = wait_judge(thread, wait);
	is_sample = (wait->periods || wait->flags & WAITED_SINCE_BEFORE) &&
		    (wanted.samples_all || wait->flags & WAITED_FOR_GIL);
	if (!is_event && !is_sample)
		return;
	if ((!is_sample || wanted.samples_optional) && !event_limit_admits(wait->now, is_event))
		return;

	walk = capture_begin(TRIGGER_WAIT, is_sample ? wait->periods : 0);
	if (!walk)
		return;
	walk->sample.time_ns = wait->now;
	capture_stack(walk);
	gil_locate(thread, walk);
	capture_kernel(walk, context);
	if (!(wait->flags & WAITED_FOR_GIL) && thread->state && gil_contains(thread, &wait->call))
		is_event = wait_judge(thread, wait);
	wait_describe(walk, thread, wait);
	if (is_event && wait->flags & WAITED_FOR_GIL && !walk->loss) {
		event_detail(walk, DETAIL_GIL_SO_FAR_NS, wait->now - thread->gil_since_ns);
		thread->gil_reported = true;
	}
	event_end(walk, is_event);
}

static __always_inline void poll_returns(const struct thread_wait *thread, const struct wait *wait)
{
	struct poll_key key = { thread->tid, wait->call.arguments[0] };
	__u64 *returned = bpf_map_lookup_elem(&polls, &key);

	if (returned)
		*returned = wait->now;
	else
		bpf_map_update_elem(&polls, &key, &wait->now, BPF_ANY);
}

static __always_inline bool wait_matters(const struct thread_wait *thread, const struct wait *wait)
{
	__u64 length = wait->now - wait->since;

	if (wait->periods || wait->flags || thread->gil_since_ns)
		return true;
	return wanted.threshold_ns && (length >= NEGLIGIBLE_NS || length >= wanted.threshold_ns);
}

static __always_inline int thread_resume(void *context)
{
	__u32 id = current_id();
	struct thread_wait *thread;
	struct wait wait = { 0 };
	const __u64 *switched_ns;

	if (!id || !armed || is_bystander(id))
		return 0;
	thread = bpf_map_lookup_elem(&waits, &id);
	if (!thread && !overflowed && (thread = thread_add(id)) && !current_is_newborn())
		wait.flags = WAITED_SINCE_BEFORE;
	else if (!thread || !thread->since_ns)
		return 0;

	switched_ns = switch_time();
	wait.now =
		switched_ns && *switched_ns > thread->since_ns ? *switched_ns : bpf_ktime_get_ns();
	wait.since = thread->since_ns ?: wait.now;
	wait.periods = ticks_between(wait.since, wait.now, wanted.period_ns);
	if (wait_matters(thread, &wait)) {
		current_syscall(&wait.call);
		if (polls_hooked && syscall_is_epoll(wait.call.number))
			poll_returns(thread, &wait);
		wait_take(context, thread, &wait);
	}
	thread->since_ns = 0;
	return 0;
}

SEC("raw_tp/sched_exit_tp")
int pybpf_resume(struct bpf_raw_tracepoint_args *context)
{
	bool switched = context->args[0];

	return switched ? thread_resume(context) : 0;
}

/* For kernels without that tracepoint: on finish_task_switch(). */
SEC("kprobe")
int pybpf_resume_probe(void *context)
{
	return thread_resume(context);
}

/* This runs in the waker, which for a mutex is the thread that has held it. */
SEC("raw_tp/sched_waking")
int pybpf_unlock(struct bpf_raw_tracepoint_args *context)
{
	__u32 id = BPF_CORE_READ((struct task_struct *)context->args[0], pid);
	const struct thread_wait *waiter =
		is_bystander(id) ? NULL : bpf_map_lookup_elem(&waits, &id);
	struct syscall call;
	struct walk *walk;
	__u64 now;

	if (!waiter || waiter->pid != current_pid())
		return 0;
	now = bpf_ktime_get_ns();
	if (!waiter->since_ns || now - waiter->since_ns < MUTEX_WAIT_MIN_NS)
		return 0;
	current_syscall(&call);
	if (call.number != __NR_futex || (call.arguments[1] & FUTEX_COMMAND) != FUTEX_WAKE ||
	    gil_contains(waiter, &call) || !event_limit_admits(now, false))
		return 0;
	walk = capture_begin(TRIGGER_UNLOCK, 0);
	if (walk) {
		capture_stack(walk);
		event_detail(walk, DETAIL_WOKEN_TID, waiter->tid);
		event_detail(walk, DETAIL_FUTEX, call.arguments[0]);
		capture_end(walk);
	}
	return 0;
}

/* A busy loop never sleeps in its poll, so the scheduler does not see it come by. */
SEC("raw_tp/sys_enter")
int pybpf_poll(struct bpf_raw_tracepoint_args *context)
{
	struct thread_wait *thread;
	struct wait poll = { 0 };
	struct poll_key key;
	struct walk *walk;
	__u64 *returned;
	__u32 id;

	if (!syscall_is_epoll(context->args[1]))
		return 0;
	id = current_id();
	thread = bpf_map_lookup_elem(&waits, &id) ?: thread_add(id);
	if (!thread)
		return 0;
	current_syscall(&poll.call);
	poll.now = bpf_ktime_get_ns();
	key = (struct poll_key){ thread->tid, poll.call.arguments[0] };
	returned = bpf_map_lookup_elem(&polls, &key);
	poll.since = returned ? *returned : poll.now;
	poll_returns(thread, &poll);
	if (poll.now - poll.since < wanted.threshold_ns || !event_limit_admits(poll.now, true))
		return 0;

	gil_wait_end(thread);
	walk = capture_begin(TRIGGER_POLL, 0);
	if (walk) {
		walk->sample.time_ns = poll.now;
		capture_stack(walk);
		/* The samples since the last poll can still tell whether it is a loop's. */
		if (walk->loss != LOSS_NO_FRAMES)
			event_allow_no_stack(walk);
		event_detail(walk, DETAIL_UNPOLLED_NS, poll.now - poll.since);
		event_end(walk, true);
	}
	return 0;
}

SEC("raw_tp/sched_process_exit")
int pybpf_wait_exit(void *context)
{
	thread_remove();
	return 0;
}

/* The new program need not be Python, and a thread that calls exec takes over the leader's id. */
SEC("raw_tp/sched_process_exec")
int pybpf_wait_exec(struct bpf_raw_tracepoint_args *context)
{
	__u32 former = context->args[1];

	bpf_map_delete_elem(&waits, &former);
	bystanders[former % BYSTANDERS] = 0;
	thread_remove();
	return 0;
}
