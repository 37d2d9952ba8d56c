/* The kernel's types that only the survey of a process's threads needs. See kernel.h. */
#pragma once

#include "vmlinux/thread_list.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___threads {
	struct list_head___threads *next;
};

struct signal_struct___threads {
	int nr_threads;
	struct list_head___threads thread_head;
};

struct task_struct___threads {
	struct list_head___threads thread_node;
};

#pragma clang attribute pop
