/* A short look at how much of their time some processes spend in the JIT's code. */
#pragma once

#include "base/vec.h"

struct jit_share {
	int pid;
	uint64_t samples, compiled;
};

typedef VEC(struct jit_share) jit_share_list;

/* Fills in the counts of those pids. They stay 0 without the privileges that sampling takes. */
void jit_shares_measure(jit_share_list *shares);
