/*
 * Tells when each request starts and ends, and of each round trip that it makes on a socket.
 *
 * One watchpoint sees the first instruction of an entry being fetched, by when the frame is current
 * and has its arguments. Another is on the count of references to the entry's code, which falls
 * when the call has ended, however it did. Other things touch both words too, so a hit is only a
 * hint: user space goes by the frame that was current.
 */

/* The kernel's own struct of that name is declared in vmlinux/. */
#define pt_regs pt_regs_of_user_api
#include <linux/bpf_perf_event.h>
#undef pt_regs

#include <asm/errno.h>

#include "bpf/offcpu_call.h"

#define SHIMS_MAX 4
#define SENDER_INTERVAL_NS 40000000

const volatile bool socket_tracepoints = false; /* from Linux 6.3 */

__u64 lost; /* starts and ends that could not be sent */

/* The sockets that have been written to and not yet read from, by inode. */
MAP(unanswered, LRU_HASH, REQUEST_SOCKETS_MAX, __u64, __u8);

/* How often each thread has come back from epoll. */
MAP(poll_counts, LRU_HASH, THREADS_MAX, __u32, __u64);

static __always_inline const struct request_plan *current_plan(void)
{
	__u32 pid = current_pid();

	return bpf_map_lookup_elem(&request_plans, &pid);
}

/* The first frame from this one outwards that runs Python code, or 0. */
static __always_inline __u64 frame_skip_shims(struct walk *walk, __u64 frame)
{
	const struct cpython_layout *layout = &walk->layout.cpython;

	for (int shims = 0; shims < SHIMS_MAX && frame && layout->frame_owner; shims++) {
		if ((__u8)path_word(walk, frame + layout->frame_owner) < layout->owner_entry)
			break;
		frame = path_word(walk, frame + layout->frame_previous);
	}
	return frame;
}

static __always_inline void hit_send(struct walk *walk, __u32 entry, __u64 frame)
{
	walk->request.found.entry = entry;
	walk->request.found.caller = frame_skip_shims(walk, frame);
	request_push(walk);
	if (capture_end(walk))
		lost++;
}

/*
 * Where a call is specialised, the compiler may fetch its first instruction before it makes the
 * frame current. That frame is then the last on the data stack, and has its arguments.
 */
static __always_inline bool find_unlinked_frame(struct walk *walk, __u32 entry)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 code = walk->request.plan.entries[entry].code, frame;

	if (!layout->code_frame_words)
		return false;
	frame = walk->cpython.top - 8ULL * (__u32)path_word(walk, code + layout->code_frame_words);
	if ((path_word(walk, frame + layout->frame_code) & ~STACK_REFERENCE_TAGS) != code)
		return false;
	walk->request.found.frames[entry] = frame;
	request_read_name(walk);
	return true;
}

/* Finds the entries' frames. Most of a walk goes on names, so it takes only the first few. */
static __always_inline void capture_frames(struct walk *walk, __u32 names)
{
	walk->request.unnamed = true;
	walk->request.names = names;
	capture_stack(walk);
	walk->request.unnamed = false;
}

/* A call within another of the same entry is part of that one's request. */
static __always_inline void call_starts(__u32 entry)
{
	struct walk *walk = capture_begin(TRIGGER_REQUEST_START, 0);

	if (!walk) {
		lost++;
		return;
	}
	/* The leaf and its caller show whether the stack is torn. */
	capture_frames(walk, 2);
	if (walk->loss)
		lost += walk->loss != LOSS_NO_FRAMES;
	else if (walk->request.found.frames[entry] == walk->cpython.leaf)
		return hit_send(
			walk, entry,
			path_word(walk, walk->cpython.leaf + walk->layout.cpython.frame_previous));
	else if (!walk->request.found.frames[entry] && find_unlinked_frame(walk, entry))
		return hit_send(walk, entry, walk->cpython.leaf);
	walk_release(walk);
}

/* The current frame says whether a call has ended, so no stack is walked. */
WALK_ROUTINE(find_current_frame)
{
	const struct thread_memo *memo = bpf_map_lookup_elem(&threads, &walk->sample.tid);

	walk->thread = (struct thread_memo){ .instance = walk->instance };
	if (memo && memo->instance == walk->instance)
		walk->thread.state = memo->state;
	walk->thread_pointer = current_thread_pointer();
	request_begin(walk, current_plan());
	if (!cpython_find_thread(walk))
		walk->cpython.frame = 0;
	walk->sample.thread_id = walk->loss ? walk->thread_pointer : walk->sample.thread_id;
	walk->loss = LOSS_NONE;
	return request_identify(walk);
}

static __always_inline void call_may_have_ended(__u32 entry)
{
	struct walk *walk = capture_begin(TRIGGER_REQUEST_END, 0);

	if (!walk) {
		lost++;
		return;
	}
	find_current_frame(walk);
	hit_send(walk, entry, walk->cpython.frame);
}

SEC("perf_event")
int pybpf_request(struct bpf_perf_event_data *context)
{
	const struct request_plan *plan = current_plan();
	__u64 address = context->addr;

	if (!plan)
		return 0;
	if (address == plan->entries[0].start || address == plan->entries[1].start)
		call_starts(address != plan->entries[0].start);
	else if (address == plan->entries[0].end || address == plan->entries[1].end)
		call_may_have_ended(address != plan->entries[0].end);
	return 0;
}

/*
 * A suspended request's wait is matched with its write by their stacks. A thread's wait has its own
 * peer, so there a stack now and then is enough, for the replies that come too soon for a wait.
 */
static __always_inline void capture_sender(struct walk *walk, const struct request_plan *plan)
{
	struct request_walk *request = &walk->request;

	if (!plan->suspends) {
		capture_frames(walk, 0);
		walk->sample.length = 0;
		if (!(request->found.frames[0] | request->found.frames[1]) ||
		    walk->sample.time_ns - request->sender_ns < SENDER_INTERVAL_NS)
			return;
		request->sender_ns = walk->sample.time_ns;
		walk->loss = LOSS_NONE;
	}
	capture_stack(walk);
}

static __always_inline void exchange_begins(struct sock *socket, const struct request_plan *plan)
{
	struct walk *walk = capture_begin(TRIGGER_REQUEST_SEND, 0);

	if (!walk)
		return;
	capture_sender(walk, plan);
	/* A server written in C answers with no frame, which shows that the call has ended. */
	if (walk->loss == LOSS_NO_FRAMES)
		event_allow_no_stack(walk);
	walk->request.found.socket = socket_inode(socket);
	request_push(walk);
	event_peer((__u64)socket);
	capture_end(walk);
}

static __always_inline void exchange_ends(__u64 inode, const struct request_plan *plan)
{
	struct walk *walk = capture_begin(TRIGGER_REQUEST_REPLY, 0);

	if (!walk)
		return;
	request_begin(walk, plan);
	walk->request.found.socket = inode;
	request_push(walk);
	capture_end(walk);
}

static __always_inline void poll_count(void)
{
	__u32 tid = current_tid();
	__u64 *count = bpf_map_lookup_elem(&poll_counts, &tid), first = 1;

	if (count)
		++*count;
	else
		bpf_map_update_elem(&poll_counts, &tid, &first, BPF_ANY);
}

static __always_inline bool syscall_sends(long number)
{
	return number == __NR_sendto || number == __NR_sendmsg || number == __NR_write ||
	       number == __NR_writev;
}

static __always_inline bool syscall_receives(long number)
{
	return number == __NR_recvfrom || number == __NR_recvmsg || number == __NR_read ||
	       number == __NR_readv;
}

/*
 * A reply that is there in time causes no wait, and a loop waits for all its sockets at once. So
 * round trips are counted from the calls themselves: some writes, and then a read.
 */
static __always_inline bool write_is_first(__u64 inode)
{
	__u8 yes = true;

	return inode && !bpf_map_update_elem(&unanswered, &inode, &yes, BPF_NOEXIST);
}

static __always_inline void socket_was_read(struct sock *socket, const struct request_plan *plan)
{
	__u64 inode = socket_inode(socket);

	if (!bpf_map_delete_elem(&unanswered, &inode))
		exchange_ends(inode, plan);
}

SEC("raw_tp/sock_send_length")
int pybpf_send(struct bpf_raw_tracepoint_args *context)
{
	const struct request_plan *plan = (int)context->args[1] > 0 ? current_plan() : NULL;
	struct sock *socket = (struct sock *)context->args[0];

	if (plan && write_is_first(socket_inode(socket)))
		exchange_begins(socket, plan);
	return 0;
}

SEC("raw_tp/sock_recv_length")
int pybpf_receive(struct bpf_raw_tracepoint_args *context)
{
	const struct request_plan *plan = (int)context->args[1] > 0 ? current_plan() : NULL;

	if (plan)
		socket_was_read((struct sock *)context->args[0], plan);
	return 0;
}

/* For a suspended request's polls and connections, and for kernels without the two above. */
SEC("raw_tp/sys_exit")
int pybpf_exchange(struct bpf_raw_tracepoint_args *context)
{
	const struct request_plan *plan = current_plan();
	long result = context->args[1];
	struct syscall call;
	struct sock *socket;
	bool connects;

	if (!plan)
		return 0;
	call.number = registers_syscall((struct pt_regs *)context->args[0], call.arguments);
	if (syscall_is_epoll(call.number))
		poll_count();
	connects = call.number == __NR_connect && result == -EINPROGRESS;
	if (!connects && (socket_tracepoints || result <= 0 ||
			  !(syscall_sends(call.number) || syscall_receives(call.number))))
		return 0;
	socket = file_socket(task_file(task_current(), call.arguments[0]));
	if (!socket)
		return 0;
	if (syscall_receives(call.number))
		socket_was_read(socket, plan);
	else if (connects || write_is_first(socket_inode(socket)))
		exchange_begins(socket, plan);
	return 0;
}
