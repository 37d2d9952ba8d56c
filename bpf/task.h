/* Who a task is, as pybpf's own pid namespace sees it. */
#pragma once

#include "bpf/maps.h"
#include "vmlinux/kernel.h"

/* Where this holds, a task whose registers are asked for must be one that the verifier knows. */
#define HAS_TASK_PT_REGS                                                                           \
	(settings.typed_pointers &&                                                                \
	 bpf_core_enum_value_exists(enum bpf_func_id___5_15, BPF_FUNC_task_pt_regs___5_15))

#define PID_LEVELS_MAX 33

static __always_inline struct task_struct *task_current(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* For what is read at every sample or switch: a typed pointer takes no call to a helper. */
#define CURRENT(type, member)                                                                      \
	(HAS_TASK_PT_REGS ? ((type *)bpf_get_current_task_btf())->member                           \
			  : BPF_CORE_READ((type *)task_current(), member))

/* The same for what a typed pointer has led to. */
#define TYPED_READ(pointer, member)                                                                \
	(HAS_TASK_PT_REGS ? (pointer)->member : BPF_CORE_READ(pointer, member))

static __always_inline struct task_struct *task_current_typed(void)
{
	return HAS_TASK_PT_REGS ? bpf_get_current_task_btf() : task_current();
}

#if defined(__TARGET_ARCH_x86)
#include "bpf/arch/x86.h"
#elif defined(__TARGET_ARCH_arm64)
#include "bpf/arch/arm64.h"
#endif

static __always_inline struct pt_regs *current_saved_registers(void)
{
	return task_saved_registers(task_current_typed());
}

/* The number that a struct pid has in our namespace, or 0 if it has none there. */
__noinline int pid_number(__u64 address)
{
	struct pid *pid = (struct pid *)address;
	__u64 at = address + bpf_core_field_offset(pid->numbers);
	__u32 levels = BPF_CORE_READ(pid, level) + 1;

	for (__u32 level = 0; level < PID_LEVELS_MAX && level < levels; level++) {
		struct upid *upid = (struct upid *)(at + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	if (!settings.pid_namespace)
		return BPF_CORE_READ(task, pid);
	return pid_number((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	if (!settings.pid_namespace)
		return BPF_CORE_READ(task, tgid);
	return pid_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 current_tid(void)
{
	return settings.pid_namespace ? task_tid(task_current())
				      : (__u32)bpf_get_current_pid_tgid();
}

static __always_inline __u32 current_pid(void)
{
	return settings.pid_namespace ? task_pid(task_current()) : bpf_get_current_pid_tgid() >> 32;
}

/* Whether the user asked for the current task, whose pid this is. */
static __always_inline bool current_in_scope(__u32 pid)
{
	if (!pid)
		return false;
	if (settings.scope == SCOPE_MEMBERS)
		return bpf_map_lookup_elem(&members, &pid);
	if (settings.scope == SCOPE_CGROUP)
		return bpf_current_task_under_cgroup(&scope_cgroup, 0) == 1;
	return true;
}
