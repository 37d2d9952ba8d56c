/* The kernel's types that are particular to x86-64. */
#pragma once

struct thread_struct {
	unsigned long fsbase;
};

struct pt_regs {
	unsigned long bp, bx, si, di, orig_ax, ip, sp;
};

typedef struct {
	void *vdso;
} mm_context_t;
