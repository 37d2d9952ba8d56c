/* Lists the threads of the Python processes, with what it takes to walk one that is off the CPU. */
#include "bpf/abi/thread_list.h"
#include "bpf/abi/syscalls.h"
#include "bpf/peer.h"
#include "vmlinux/thread_list.h"

#define STATE_INTERRUPTIBLE 0x1
#define STATE_UNINTERRUPTIBLE 0x2
#define STATE_STOPPED_OR_TRACED 0xc

#define RADIX_HEIGHT_MAX 6
#define RADIX_NODE 2 /* in the low bits of an entry */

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

static __always_inline bool thread_describe(struct task_struct *task, struct raw_thread *thread)
{
	struct task_struct___iterated *scheduled = (void *)task;
	__u64 arguments[2];

	if (!task || BPF_CORE_READ(task, flags) & (PF_EXITING | PF_KTHREAD))
		return false;
	thread->pid = task_pid(task);
	if (!bpf_map_lookup_elem(&processes, &thread->pid))
		return false;

	thread->switches = switches_of(scheduled);
	thread->tid = task_tid(task);
	thread->thread_pointer = task_thread_pointer(task);
	thread->state = state_of(scheduled);
	task_user_registers(task, &thread->registers);

	/* A kernel for one CPU lacks the flag, and there it is we who are running. */
	if (bpf_core_field_exists(scheduled->on_cpu))
		thread->on_cpu = BPF_CORE_READ_BITFIELD_PROBED(scheduled, on_cpu);
	thread->on_cpu |= switches_of(scheduled) != thread->switches;
	if (!thread->on_cpu &&
	    registers_syscall(task_saved_registers(task), arguments) == __NR_futex)
		thread->futex = arguments[0];
	return true;
}

SEC("iter/task")
int pybpf_threads(struct bpf_iter__task *context)
{
	struct raw_thread thread = { 0 };

	if (thread_describe(context->task, &thread))
		bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
	return 0;
}

static __always_inline struct pid_namespace___indexed *current_pid_namespace(void)
{
	struct pid *pid = BPF_CORE_READ(task_current(), thread_pid);
	struct upid *upid = (void *)pid + bpf_core_field_offset(pid->numbers) +
			    BPF_CORE_READ(pid, level) * (__u64)bpf_core_type_size(struct upid);

	return (void *)BPF_CORE_READ(upid, ns);
}

/* As the kernel's own find_task_by_vpid(): down the radix tree of the namespace's numbers. */
static __always_inline struct task_struct *task_by_tid(__u32 tid)
{
	struct pid_namespace___indexed *namespace = current_pid_namespace();
	__u64 entry = (__u64)BPF_CORE_READ(namespace, idr.idr_rt.xa_head);
	void *link;

	for (int level = 0; level < RADIX_HEIGHT_MAX && (entry & 3) == RADIX_NODE; level++) {
		struct xa_node *node = (struct xa_node *)(entry - RADIX_NODE);
		__u32 last = bpf_core_field_size(node->slots) / sizeof(void *) - 1;
		__u64 slot = tid >> (BPF_CORE_READ(node, shift) & 31) & last;

		bpf_probe_read_kernel(&entry, sizeof(entry),
				      (void *)node + bpf_core_field_offset(node->slots) + 8 * slot);
	}
	link = BPF_CORE_READ((struct pid___linked *)entry, tasks[0].first);
	if (!link)
		return NULL;
	return link - bpf_core_field_offset(((struct task_struct___linked *)0)->pid_links);
}

struct raw_thread found;

/* For a kernel without BTF, which has no iterators. It is never attached: user space runs it. */
SEC("raw_tp")
int pybpf_thread(struct bpf_raw_tracepoint_args *context)
{
	struct raw_thread thread = { 0 };
	__u32 tid = context->args[0];
	bool exists = thread_describe(task_by_tid(tid), &thread) && thread.tid == tid;

	found = thread;
	return exists;
}

struct raw_socket described;

/* User space runs this one too, for a descriptor that a thread is blocked on. */
SEC("raw_tp")
int pybpf_socket(struct bpf_raw_tracepoint_args *context)
{
	__u64 tid = context->args[0], fd = context->args[1];
	struct peer_header peer = { 0 };
	struct sock *socket;
	void *address;

	if (!bpf_core_field_exists(((struct pid_namespace___indexed *)0)->idr))
		return false;
	socket = file_socket(task_file(task_by_tid(tid), fd));
	address = socket_peer(socket, &peer);
	described.listens = socket_listens(socket);
	described.peer.header = address ? peer : (struct peer_header){ 0 };
	bpf_probe_read_kernel(described.peer.address, PEER_ADDRESS_MAX, address);
	return socket != NULL;
}
