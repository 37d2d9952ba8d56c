/* The kernel's types that only the listing of threads needs. See kernel.h. */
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

struct xa_node {
	unsigned char shift;
	void *slots[64];
};

struct xarray {
	void *xa_head;
};

struct idr {
	struct xarray idr_rt;
};

struct pid_namespace___indexed {
	struct idr idr;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct pid___linked {
	struct hlist_head tasks[1];
};

struct task_struct___linked {
	struct hlist_node pid_links[1];
};

#pragma clang attribute pop
