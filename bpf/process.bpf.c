/* Follows fork, exec and exit, so that nothing has to be polled. */
#include "bpf/pool_maps.h"
#include "bpf/recognise.h"

static __always_inline void process_forget(__u32 pid)
{
	const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

	if (!process)
		return;
	if (process->layout != LAYOUT_NONE && !process_notify(RECORD_EXIT, pid, false))
		COUNT(lost_exits, 1);
	bpf_map_delete_elem(&processes, &pid);
	if (settings.walk_options & WALK_REQUESTS)
		bpf_map_delete_elem(&request_plans, &pid);
}

static __always_inline void plan_inherit(__u32 parent_pid, __u32 pid)
{
	const struct request_plan *plan = bpf_map_lookup_elem(&request_plans, &parent_pid);

	if (plan)
		bpf_map_update_elem(&request_plans, &pid, plan, BPF_ANY);
}

/* The child has its parent's interpreter at the same address, but is an instance of its own. */
static __always_inline void process_inherit(__u32 parent_pid, __u32 pid)
{
	const struct process_state *parent = bpf_map_lookup_elem(&processes, &parent_pid);
	struct process_state child;
	struct walk *walk;

	if (!parent || !process_runs_python(parent))
		return;
	child = *parent;
	child.instance = 0;
	if (settings.walk_options & WALK_REQUESTS)
		plan_inherit(parent_pid, pid);
	walk = walk_acquire();
	if (walk) {
		process_announce(walk, pid, true, &child);
		walk_release(walk);
	}
	if (bpf_map_update_elem(&processes, &pid, &child, BPF_ANY)) {
		process_notify(RECORD_EXIT, pid, false);
		COUNT(table_full, 1);
	}
}

SEC("raw_tp/sched_process_fork")
int pybpf_fork(struct bpf_raw_tracepoint_args *context)
{
	__u32 parent = current_pid(), child;
	__u8 yes = true;

	if (!current_in_scope(parent))
		return 0;
	COUNT(births, 1);
	child = task_pid((struct task_struct *)context->args[1]);
	if (!child || child == parent)
		return 0;

	process_forget(child);
	if (settings.scope == SCOPE_MEMBERS) {
		if (!settings.follow_children)
			return 0;
		if (bpf_map_update_elem(&members, &child, &yes, BPF_ANY)) {
			COUNT(table_full, 1);
			return 0;
		}
	}
	process_inherit(parent, child);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int pybpf_exec(void *context)
{
	struct task_struct *task = task_current();
	const struct cred *cred = BPF_CORE_READ(task, cred);
	__u32 pid = current_pid();
	struct walk *walk;

	process_forget(pid);
	if (!current_in_scope(pid))
		return 0;
	if (BPF_CORE_READ(cred, uid.val) != BPF_CORE_READ(cred, euid.val) ||
	    BPF_CORE_READ(cred, gid.val) != BPF_CORE_READ(cred, egid.val))
		COUNT(privileged, 1);

	walk = settings.ignore_execs ? NULL : walk_acquire();
	if (walk) {
		walk->sample.pid = pid;
		process_recognise(walk);
		walk_release(walk);
	}
	return 0;
}

SEC("raw_tp/sched_process_exit")
int pybpf_exit(void *context)
{
	struct task_struct *task = task_current();
	__u32 pid = current_pid(), tid = current_tid();

	if (!pid)
		return 0;
	bpf_map_delete_elem(&threads, &tid);
	bpf_map_delete_elem(&surveyed, &tid);
	if (BPF_CORE_READ(task, signal, live.counter))
		return 0;
	bpf_map_delete_elem(&pools, &pid);
	process_forget(pid);
	if (settings.scope == SCOPE_MEMBERS)
		bpf_map_delete_elem(&members, &pid);
	return 0;
}

MAP(file_keys, ARRAY, 1, __u32, struct binary_key);

/* User space runs this itself, with the address at which it has just mapped a file. */
SEC("raw_tp")
int pybpf_file_key(struct bpf_raw_tracepoint_args *context)
{
	struct binary_key *key = bpf_map_lookup_elem(&file_keys, &(__u32){ 0 });
	struct walk *walk = key ? walk_acquire() : NULL;
	__u64 address = context->args[0];
	struct vm_area_struct *vma;

	if (!walk)
		return false;
	vma = mapping_at(walk, BPF_CORE_READ(task_current(), mm), address);
	walk_release(walk);
	inode_key(BPF_CORE_READ(vma, vm_file, f_inode), key);
	return BPF_CORE_READ(vma, vm_start) == address;
}
