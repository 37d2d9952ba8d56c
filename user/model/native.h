/* Which frames a stack is to have besides Python's, and what a runtime's JIT has made. */
#pragma once

#include "base/vec.h"

/* All zeroes is none. */
struct native_options {
	bool native;
	bool all;	/* hide nothing of the interpreter */
	bool lines;	/* source lines and inlined functions, where there is DWARF */
	bool addresses; /* keep each frame's, and show the frames of the JIT's own code */
	uint8_t method; /* enum unwind_method */
	bool kernel;
};

struct address_range {
	uint64_t start, end;
};

struct jit_report {
	bool enabled;
	VEC(struct address_range) ranges; /* of its machine code, in order */
};
