/* Which frames a stack is to have besides Python's, and what a runtime's JIT has made. */
#pragma once

#include "base/vec.h"
#include "model/frame.h"

/* All zeroes is none. */
struct native_options {
	bool native;
	bool all;	/* hide nothing of the interpreter */
	bool lines;	/* source lines and inlined functions, where there is DWARF */
	bool addresses; /* keep each frame's, and show the frames of the JIT's own code */
	uint8_t method; /* enum unwind_method */
	bool kernel;
};

/* As CPython's own tests of unwinding class them. */
enum frame_class {
	CLASS_PYTHON, /* in the interpreter's file */
	CLASS_JIT,
	CLASS_OTHER,
};

/* One call on the machine's stack. */
struct machine_frame {
	struct frame *frame; /* owned */
	uint64_t address;
	enum frame_class class;
	bool shown;
	size_t place; /* its index in the merged stack, or else that of the next that is shown */
};

typedef VEC(struct machine_frame) machine_stack;

struct address_range {
	uint64_t start, end;
};

struct jit_report {
	bool known; /* whether it has been read */
	bool enabled;
	VEC(struct address_range) ranges; /* of its machine code, in order */
};

/* Adds the page of some JIT code: what has been invalidated is on no list, but may still run. */
void jit_report_cover(struct jit_report *report, uint64_t address);
