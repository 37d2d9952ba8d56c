/* What the kernel says about each thread of a Python process. */
#pragma once

#include "bpf/abi/latency.h"
#include "bpf/abi/native.h"

struct raw_thread {
	__u32 pid;
	__u32 tid;
	__u64 thread_pointer;
	__u64 switches;			   /* how often it has left a CPU */
	__u64 futex;			   /* that it has left the CPU to wait on, or 0 */
	struct native_registers registers; /* in user space */
	__u8 on_cpu;
	char state; /* R, S, D or T */
	__u8 unused[6];
};

struct raw_socket {
	struct raw_peer peer; /* all zeroes if it has none */
	__u16 listens;
};
