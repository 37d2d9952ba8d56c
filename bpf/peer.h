/* Finds a task's open files, and the address at the other end of a socket. */
#pragma once

#include "bpf/task.h"
#include "vmlinux/net.h"
#include "vmlinux/sched.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000

static __always_inline struct file *task_file(struct task_struct *task, __u64 fd)
{
	struct fdtable *table = BPF_CORE_READ((struct task_struct___sched *)task, files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline __u32 file_mode(struct file *file)
{
	struct inode___sched *inode = (void *)BPF_CORE_READ(file, f_inode);

	return BPF_CORE_READ(inode, i_mode);
}

/* NULL for any other kind of file. */
static __always_inline struct sock *file_socket(struct file *file)
{
	struct socket *socket = BPF_CORE_READ((struct file___net *)file, private_data);

	return (file_mode(file) & S_IFMT) == S_IFSOCK ? BPF_CORE_READ(socket, sk) : NULL;
}

/* 0 for a socket of the kernel's own that has no file. */
static __always_inline __u64 socket_inode(struct sock *socket)
{
	return BPF_CORE_READ(socket, sk_socket, file, f_inode, i_ino);
}

static __always_inline bool socket_listens(struct sock *socket)
{
	return BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_LISTEN;
}

/* A client is seldom bound, so the server's end of a connection goes by its own path. */
static __always_inline void *unix_path(struct unix_sock *socket, struct peer_header *peer)
{
	struct unix_sock *other = (void *)BPF_CORE_READ(socket, peer);
	struct unix_address *address = BPF_CORE_READ(other, addr) ?: BPF_CORE_READ(socket, addr);

	if (!other || !address)
		return NULL;
	peer->size = BPF_CORE_READ(address, len) - sizeof(short);
	return (void *)address + bpf_core_field_offset(address->name) + sizeof(short);
}

/* Fills in a zeroed header, and returns where the kernel has the address; or NULL if none. */
static __always_inline void *socket_peer(struct sock *socket, struct peer_header *peer)
{
	struct sock_common *common = (void *)socket;

	peer->family = BPF_CORE_READ(common, skc_family);
	if (peer->family == AF_UNIX && bpf_core_type_exists(struct unix_sock))
		return unix_path((void *)socket, peer);
	peer->port = BPF_CORE_READ(common, skc_dport);
	peer->size = peer->family == AF_INET ? 4 : 16;
	if (peer->port && peer->family == AF_INET)
		return (void *)common + bpf_core_field_offset(common->skc_daddr);
	if (peer->port && peer->family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr))
		return (void *)common + bpf_core_field_offset(common->skc_v6_daddr);
	return NULL;
}
