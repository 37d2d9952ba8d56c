/* Knows a wait for the GIL, and makes one of the many timed waits that it is in the kernel. */
#pragma once

#include "bpf/event.h"
#include "bpf/offcpu_task.h"

/* Giving up the GIL can block too. A thread that then ran for this long was doing something. */
#define GIL_RETRY_NS 1000000

/* The condition variable that takers wait on is the member after the count of switches. */
#define GIL_CONDITION_SIZE 48

/* A thread may go to another interpreter, with another GIL. */
#define GIL_RECHECK_WAITS 64

const volatile struct wait_settings wanted = { .period_ns = 1 };

struct gil_reading {
	__u64 holder, switches;
};

static __always_inline struct gil_reading gil_read(const struct thread_wait *thread)
{
	struct gil_reading gil = { 0 };

	bpf_probe_read_user(&gil.holder, 8, (void *)thread->gil + thread->gil_holder);
	bpf_probe_read_user(&gil.switches, 8, (void *)thread->gil + thread->gil_switches);
	return gil;
}

static __always_inline bool gil_is_locked(const struct thread_wait *thread)
{
	int locked = 0;

	bpf_probe_read_user(&locked, sizeof(locked), (void *)thread->gil + thread->gil_locked);
	return locked > 0;
}

/* Both its mutexes and both its condition variables count. */
static __always_inline bool gil_contains(const struct thread_wait *thread,
					 const struct syscall *call)
{
	return call->number == __NR_futex && call->arguments[0] - thread->gil < thread->gil_size;
}

static __always_inline bool gil_is_condition(const struct thread_wait *thread,
					     const struct syscall *call)
{
	return call->arguments[0] - (thread->gil + thread->gil_switches + 8) < GIL_CONDITION_SIZE;
}

static __always_inline void gil_locate(struct thread_wait *thread, struct walk *walk)
{
	const struct latency_layout *layout = &walk->layout.latency;

	if (walk->loss || !layout->gil_size)
		return;
	if (layout->runtime_gil)
		thread->gil = walk->anchor + layout->runtime_gil;
	else
		walk_read_word(walk, &thread->gil,
			       walk->cpython.interpreter + layout->interpreter_gil);
	thread->self = walk->thread.state;
	thread->gil_size = layout->gil_size;
	thread->gil_holder = layout->gil_holder;
	thread->gil_locked = layout->gil_locked;
	thread->gil_switches = layout->gil_switches;
}

static __always_inline bool gil_is_to_be_located(struct thread_wait *thread)
{
	__u32 count = thread->futex_waits++;

	return count % GIL_RECHECK_WAITS == 0 || (!thread->gil && count < 8);
}

/* Sends a sample that is nothing but the news that a long wait for the GIL has ended. */
__noinline int gil_announce_end(__u64 since, __u64 until)
{
	struct walk *walk = capture_begin(TRIGGER_GIL_TAKEN, 0);

	if (walk) {
		walk->sample.time_ns = until;
		event_detail(walk, DETAIL_GIL_NS, until - since);
		capture_end(walk);
	}
	return 0;
}

static __always_inline void gil_wait_end(struct thread_wait *thread)
{
	if (thread->gil_reported)
		gil_announce_end(thread->gil_since_ns, thread->gil_until_ns);
	thread->gil_since_ns = thread->gil_reported = thread->gil_taking = 0;
}

/* To have taken the GIL and lost it again, it would have had to change hands twice. */
static __always_inline bool gil_wait_goes_on(const struct thread_wait *thread, __u64 now)
{
	struct gil_reading gil;

	if (!thread->gil_taking && now - thread->gil_until_ns > GIL_RETRY_NS)
		return false;
	gil = gil_read(thread);
	return gil.holder != thread->self && gil.switches - thread->switches < 2;
}

/* Adds a wait that has just ended. True the first time that they come to the threshold. */
static __always_inline bool gil_wait_extend(struct thread_wait *thread, __u64 since, __u64 now)
{
	thread->gil_since_ns = thread->gil_since_ns ?: since;
	thread->gil_until_ns = now;
	bpf_probe_read_user(&thread->switches, 8, (void *)thread->gil + thread->gil_switches);
	return !thread->gil_reported && now - thread->gil_since_ns >= wanted.threshold_ns;
}
