/* The kernel's types that are particular to x86-64. */
#pragma once

struct thread_struct {
	unsigned long fsbase;
};
