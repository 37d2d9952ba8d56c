/* What the scheduler knows of the current task, and the system call that it is in. */
#pragma once

#include <asm/unistd.h>

#include "bpf/task.h"
#include "vmlinux/sched.h"

struct syscall {
	long number; /* negative in an interrupt or a fault */
	__u64 arguments[2];
};

static __always_inline struct task_struct___sched *sched_current(void)
{
	return (struct task_struct___sched *)task_current();
}

/* The kernel's own, whatever our namespace. */
static __always_inline __u32 current_id(void)
{
	return HAS_TASK_PT_REGS ? bpf_get_current_task_btf()->pid
				: (__u32)bpf_get_current_pid_tgid();
}

static __always_inline __u32 current_state(void)
{
	if (bpf_core_field_exists(sched_current()->__state))
		return CURRENT(struct task_struct___sched, __state);
	return CURRENT(struct task_struct___sched_5_10, state);
}

/* With this, no third hook is needed to see a wake-up. */
static __always_inline __u64 current_run_delay(void)
{
	if (!bpf_core_field_exists(sched_current()->sched_info))
		return 0;
	return CURRENT(struct task_struct___sched, sched_info.run_delay);
}

static __always_inline __u64 current_ran_ns(void)
{
	return CURRENT(struct task_struct___sched, se.sum_exec_runtime);
}

static __always_inline bool current_is_throttled(void)
{
	struct cfs_rq *queue = NULL;

	if (!bpf_core_field_exists(queue->throttle_count))
		return false;
	queue = CURRENT(struct task_struct___sched, se.cfs_rq);
	return TYPED_READ(queue, throttle_count) > 0;
}

/* Whether its cgroup is what takes it off the CPU in this state, as enum wait_flags. */
static __always_inline __u32 current_held_back(__u32 state)
{
	if (!state)
		return current_is_throttled() ? WAITED_THROTTLED : 0;
	if (state & TASK_FROZEN || CURRENT(struct task_struct, flags) & PF_FROZEN ||
	    CURRENT(struct task_struct___sched, jobctl) & JOBCTL_TRAP_FREEZE)
		return WAITED_FROZEN;
	return 0;
}

static __always_inline bool current_is_newborn(void)
{
	return !CURRENT(struct task_struct___sched, nvcsw) &&
	       !CURRENT(struct task_struct___sched, nivcsw);
}

static __always_inline void current_syscall(struct syscall *call)
{
	call->number = registers_syscall(current_saved_registers(), call->arguments);
}
