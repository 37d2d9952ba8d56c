/* What pools.h remembers of a process and of a thread, until process.bpf.c sees it exit. */
#pragma once

#include "bpf/maps.h"

struct pool {
	__u64 surveyed_ns;
	__u64 code_pages;
};

struct surveyed_thread {
	struct thread_memo memo;
	__u64 switches; /* plus 1, if it was off the CPU at its last walk; or else 0 */
	__u32 skipped;
	__u32 python;
};

MAP(pools, LRU_HASH, 1024, __u32, struct pool);
MAP(surveyed, LRU_HASH, 4096, __u32, struct surveyed_thread);
