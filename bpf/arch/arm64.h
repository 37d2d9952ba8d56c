/* What the programs need to know about arm64. */
#pragma once

#define PERF_CONTEXT_REGISTERS 34 /* the words of bpf_user_pt_regs_t */

/*
 * The kernel notes the register only when it switches a thread out, so after an exec the note is
 * the last program's. glibc at once registers a list that lies beside the thread pointer, which is
 * as good. Under musl, a new program has no stacks until its first switch.
 */
static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
	__u64 beside = 0;

	if (BPF_CORE_READ(task, group_leader) == task)
		beside = (__u64)BPF_CORE_READ((struct task_struct___arm64 *)task, robust_list);
	return beside ?: BPF_CORE_READ(task, thread.uw.tp_value);
}

static __always_inline __u64 current_thread_pointer(void)
{
	return task_thread_pointer(task_current());
}

/* The thread pointer itself, for a thread that has been switched out since its exec. */
static __always_inline __u64 task_tls_base(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.uw.tp_value);
}

static __always_inline __u64 task_page_size(void)
{
	return settings.page_size;
}

/* A kernel stack is 16 KB or one page, and ends with these. */
static __always_inline struct pt_regs *task_saved_registers(struct task_struct *task)
{
	__u64 stack_size = task_page_size() > 16384 ? task_page_size() : 16384;

	if (HAS_TASK_PT_REGS)
		return (struct pt_regs *)bpf_task_pt_regs(task);
	return BPF_CORE_READ(task, stack) + stack_size - bpf_core_type_size(struct pt_regs);
}

static __always_inline void registers_read(struct pt_regs *saved,
					   struct native_registers *registers)
{
	registers->pc = BPF_CORE_READ(saved, pc);
	registers->sp = BPF_CORE_READ(saved, sp);
	registers->fp = BPF_CORE_READ(saved, regs[29]);
	registers->base = BPF_CORE_READ(saved, regs[19]);
	registers->link = BPF_CORE_READ(saved, regs[30]);
}

static __always_inline void task_user_registers(struct task_struct *task,
						struct native_registers *registers)
{
	registers_read(task_saved_registers(task), registers);
}

static __always_inline long registers_syscall(struct pt_regs *saved, __u64 arguments[2])
{
	arguments[0] = BPF_CORE_READ(saved, orig_x0);
	arguments[1] = BPF_CORE_READ(saved, regs[1]);
	return BPF_CORE_READ(saved, syscallno);
}

/* The store is yet to happen. str, stlr and cas all name its register in their lowest bits. */
static __always_inline bool watched_store(struct pt_regs *saved, __u64 address, int *value)
{
	void *registers = (void *)saved + bpf_core_field_offset(saved->regs);
	__u32 instruction;

	if (bpf_probe_read_user(&instruction, sizeof(instruction),
				(void *)BPF_CORE_READ(saved, pc)))
		return false;
	*value = 0;
	return instruction % 32 == 31 ||
	       !bpf_probe_read_kernel(value, sizeof(*value), registers + instruction % 32 * 8);
}
