/* What the kernel notes of a process that a signal is about to end. */
#pragma once

#include <linux/types.h>

#define TERMINATIONS_MAX 2048
#define SENDER_NAME_MAX 16

/* How a signal came to be sent. */
struct signal_origin {
	__u64 time_ns;
	__u64 resident_pages; /* of its target, then */
	__u32 by_process;     /* or else by the kernel */
	__u32 pid;	      /* of that process; 0 outside our namespace */
	__u32 own_tid;	      /* the target's own thread that sent or caused it, or 0 */
	char name[SENDER_NAME_MAX];
};

/* By pid. Each stack that belongs to it has its time as DETAIL_DEATH. */
struct termination {
	__u64 time_ns;
	struct signal_origin origin;
	__u32 signal;
	__u32 exit_code; /* as wait(2) gives it, once it has exited */
	__u8 exited;
	__u8 handled; /* it is a SIGABRT, which the process may survive */
	__u8 oom;
};
