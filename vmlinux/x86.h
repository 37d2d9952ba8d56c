/* The kernel's types that are particular to x86-64. */
#pragma once

struct thread_struct {
	unsigned long fsbase;
};

struct pt_regs {
	unsigned long bp, bx, ip, sp;
};

typedef struct {
	void *vdso;
} mm_context_t;
