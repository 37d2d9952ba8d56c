/* What is read of a signal, and of the process that it kills. */
#pragma once

#include "vmlinux/kernel.h"

#define SEND_SIG_NOINFO 0
#define SEND_SIG_PRIV 1
#define TRACE_SIGNAL_DELIVERED 0

#define MM_FILEPAGES 0
#define MM_ANONPAGES 1
#define MM_SHMEMPAGES 3

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct kernel_siginfo {
	int si_code;
};

struct signal_struct___dying {
	struct list_head thread_head;
	int group_exit_code;
	struct mm_struct *oom_mm;
};

struct task_struct___dying {
	char comm[16];
	struct list_head thread_node;
};

struct percpu_counter {
	long long count;
};

struct mm_struct___counted {
	struct percpu_counter rss_stat[4];
};

typedef struct {
	long counter;
} atomic_long_t;

struct mm_rss_stat {
	atomic_long_t count[4];
};

struct mm_struct___counted_5_10 {
	struct mm_rss_stat rss_stat;
};

#pragma clang attribute pop
