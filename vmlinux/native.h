/* The kernel's types as the unwinder of native stacks reads them. See kernel.h. */
#pragma once

#include "vmlinux/kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rb_node {
	struct rb_node *rb_right, *rb_left;
};

struct rb_root {
	struct rb_node *rb_node;
};

typedef struct {
	unsigned int sequence;
} seqcount_t;

struct vm_area_struct___tree {
	struct rb_node vm_rb;
};

struct mm_struct___tree {
	struct rb_root mm_rb;
	__u64 vmacache_seqnum;
};

struct mm_struct___6_4 {
	int mm_lock_seq;
};

struct mm_struct___6_14 {
	seqcount_t mm_lock_seq;
};

struct mm_struct___vdso {
	mm_context_t context;
};

#pragma clang attribute pop
