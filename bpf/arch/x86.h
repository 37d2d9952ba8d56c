/* What the programs need to know about x86-64. */
#pragma once

static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.fsbase);
}

#define KERNEL_STACK_SIZE 16384

/*
 * What a task had in its registers when it last left user space, whatever made it do so.
 * Where HAS_TASK_PT_REGS, the verifier must know `task` to be one.
 */
static __always_inline void task_user_registers(struct task_struct *task,
						struct native_registers *registers)
{
	struct pt_regs *saved;

	if (HAS_TASK_PT_REGS)
		saved = (struct pt_regs *)bpf_task_pt_regs(task);
	else
		saved = BPF_CORE_READ(task, stack) + KERNEL_STACK_SIZE -
			bpf_core_type_size(struct pt_regs);
	registers->pc = BPF_CORE_READ(saved, ip);
	registers->sp = BPF_CORE_READ(saved, sp);
	registers->fp = BPF_CORE_READ(saved, bp);
	registers->base = BPF_CORE_READ(saved, bx);
	registers->link = 0;
}

static __always_inline __u64 task_page_size(void)
{
	return 4096;
}
