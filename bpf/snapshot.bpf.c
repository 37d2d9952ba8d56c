/* Lists the threads of the Python processes, with what it takes to walk one that is off the CPU. */
#include "bpf/abi/snapshot.h"
#include "bpf/task.h"
#include "vmlinux/iterator.h"

#define STATE_INTERRUPTIBLE 0x1
#define STATE_UNINTERRUPTIBLE 0x2
#define STATE_STOPPED_OR_TRACED 0xc

static __always_inline __u64 switches_of(struct task_struct___iterated *task)
{
	return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

static __always_inline char state_of(struct task_struct___iterated *task)
{
	__u32 state = bpf_core_field_exists(task->__state)
			      ? BPF_CORE_READ(task, __state)
			      : BPF_CORE_READ((struct task_struct___iterated_5_10 *)task, state);

	if (state & STATE_STOPPED_OR_TRACED)
		return 'T';
	if (state & STATE_UNINTERRUPTIBLE)
		return 'D';
	return state & STATE_INTERRUPTIBLE ? 'S' : 'R';
}

SEC("iter/task")
int pybpf_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct task_struct___iterated *scheduled = (void *)task;
	struct raw_thread thread = { 0 };

	if (!task || BPF_CORE_READ(task, flags) & (PF_EXITING | PF_KTHREAD))
		return 0;
	thread.pid = task_pid(task);
	if (!bpf_map_lookup_elem(&processes, &thread.pid))
		return 0;

	thread.switches = switches_of(scheduled);
	thread.tid = task_tid(task);
	thread.thread_pointer = task_thread_pointer(task);
	thread.state = state_of(scheduled);
	task_user_registers(task, &thread.registers);

	/* A kernel for one CPU lacks the flag, and there it is we who are running. */
	if (bpf_core_field_exists(scheduled->on_cpu))
		thread.on_cpu = BPF_CORE_READ_BITFIELD_PROBED(scheduled, on_cpu);
	thread.on_cpu |= switches_of(scheduled) != thread.switches;

	bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
	return 0;
}
