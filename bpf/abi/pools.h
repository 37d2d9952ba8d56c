/* What the CPU clock's program says about threads that run no Python. See bpf/pools.h. */
#pragma once

#include <linux/types.h>

#define POOL_THREADS_MAX 1024 /* a process with more is not surveyed */
#define THREAD_NAME_SIZE 16
#define THREAD_NAME_WORD_SIZE 4 /* the bytes in one WORD_THREAD_NAME */

/* Fixed before the program is loaded. */
struct cpu_settings {
	__u64 period_ns;      /* that a count stands for */
	__u32 native_threads; /* send their samples too */
	__u32 pypy;	      /* its walker has not been pruned */
};
