/* Describes the system call that a thread has waited in: its file, and its socket's peer. */
#pragma once

#include "bpf/abi/syscalls.h"
#include "bpf/event.h"
#include "bpf/offcpu_task.h"
#include "bpf/peer.h"

#define NO_FILE (~0U)
#define FD_SET_WORDS 16

/* The highest descriptor of a select(), if it waits to read no other. */
__noinline int select_only_file(__u32 count, __u64 readable)
{
	__u32 fd = count - 1;

	for (__u32 at = 0; at < FD_SET_WORDS && at <= fd / 64; at++) {
		__u64 word = 0;

		bpf_probe_read_user(&word, sizeof(word), (__u64 *)readable + at);
		if (word & ~(at == fd / 64 ? 1ULL << fd % 64 : 0))
			return NO_FILE;
	}
	return fd;
}

/* The descriptor that the call waits on, or the first of a poll(). */
static __always_inline __u32 call_file(const struct syscall *call)
{
	__u32 first = NO_FILE;

	if (syscall_is_select(call->number))
		return select_only_file(call->arguments[0], call->arguments[1]);
	if (!syscall_is_poll(call->number))
		return syscall_takes_file(call->number) ? call->arguments[0] : NO_FILE;
	if (call->arguments[1])
		bpf_probe_read_user(&first, sizeof(first), (void *)call->arguments[0]);
	return first;
}

__noinline int event_peer(__u64 socket)
{
	struct walk *walk = walk_of(bpf_get_smp_processor_id());
	union {
		struct peer_header header;
		__u64 word;
	} peer = { .word = 0 };
	void *address = socket_peer((struct sock *)socket, &peer.header);

	if (!walk || !address)
		return 0;
	event_detail(walk, DETAIL_PEER, peer.word);
	for (__u32 at = 0; at < PEER_ADDRESS_MAX && at < peer.header.size; at += PEER_PIECE) {
		__u64 piece = 0;

		bpf_probe_read_kernel(&piece, PEER_PIECE, address + at);
		event_detail(walk, DETAIL_PEER, piece);
	}
	return 0;
}

/* Adds its details to the sample, and returns its enum wait_flags. */
static __always_inline __u32 call_describe(struct walk *walk, const struct syscall *call)
{
	struct sock *socket;
	struct file *file;

	if (call->number < 0)
		return 0;
	event_detail(walk, DETAIL_SYSCALL, call->number);
	if ((syscall_is_poll(call->number) && !call->arguments[1]) ||
	    (syscall_is_select(call->number) && !call->arguments[0]))
		return WAITED_FOR_NO_FILE;
	file = task_file(task_current(), call_file(call));
	if (!file)
		return 0;
	event_detail(walk, DETAIL_FILE_MODE, file_mode(file));
	socket = file_socket(file);
	if (socket && socket_listens(socket))
		return WAITED_FOR_CLIENT;
	if (socket && !(syscall_is_poll(call->number) && call->arguments[1] > 1))
		event_peer((__u64)socket);
	return 0;
}
