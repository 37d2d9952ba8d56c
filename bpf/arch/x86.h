/* What the programs need to know about x86-64. */
#pragma once

#define PERF_CONTEXT_REGISTERS 21 /* the words of bpf_user_pt_regs_t */

static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.fsbase);
}

static __always_inline __u64 current_thread_pointer(void)
{
	return CURRENT(struct task_struct, thread.fsbase);
}

static __always_inline __u64 task_tls_base(struct task_struct *task)
{
	return task_thread_pointer(task);
}

#define KERNEL_STACK_SIZE 16384

/* What a task had in its registers when it last left user space, whatever made it do so. */
static __always_inline struct pt_regs *task_saved_registers(struct task_struct *task)
{
	if (HAS_TASK_PT_REGS)
		return (struct pt_regs *)bpf_task_pt_regs(task);
	return BPF_CORE_READ(task, stack) + KERNEL_STACK_SIZE - bpf_core_type_size(struct pt_regs);
}

static __always_inline void registers_read(struct pt_regs *saved,
					   struct native_registers *registers)
{
	registers->pc = BPF_CORE_READ(saved, ip);
	registers->sp = BPF_CORE_READ(saved, sp);
	registers->fp = BPF_CORE_READ(saved, bp);
	registers->base = BPF_CORE_READ(saved, bx);
	registers->link = 0;
}

static __always_inline void task_user_registers(struct task_struct *task,
						struct native_registers *registers)
{
	struct pt_regs *saved = task_saved_registers(task);

	if (HAS_TASK_PT_REGS)
		*registers =
			(struct native_registers){ saved->ip, saved->sp, saved->bp, saved->bx, 0 };
	else
		registers_read(saved, registers);
}

static __always_inline __u64 task_page_size(void)
{
	return 4096;
}

/* The number of the system call, which is negative in an interrupt or a fault. */
static __always_inline long registers_syscall(struct pt_regs *saved, __u64 arguments[2])
{
	arguments[0] = BPF_CORE_READ(saved, di);
	arguments[1] = BPF_CORE_READ(saved, si);
	return BPF_CORE_READ(saved, orig_ax);
}

/* What the store that set off a watchpoint has written. */
static __always_inline bool watched_store(struct pt_regs *saved, __u64 address, int *value)
{
	return !bpf_probe_read_user(value, sizeof(*value), (void *)address);
}
