/* The kernel's types that only the task iterator needs. See kernel.h. */
#pragma once

#include "vmlinux/kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct task_struct___iterated {
	unsigned int __state;
	int on_cpu;
	unsigned long nvcsw, nivcsw;
};

struct task_struct___iterated_5_10 {
	long state;
};

#pragma clang attribute pop
