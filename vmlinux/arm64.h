/* The kernel's types that are particular to arm64. */
#pragma once

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

struct pt_regs {
	__u64 regs[31], sp, pc, orig_x0;
	int syscallno;
};

typedef struct {
	void *vdso;
} mm_context_t;

struct task_struct___arm64 {
	struct robust_list_head *robust_list;
};
