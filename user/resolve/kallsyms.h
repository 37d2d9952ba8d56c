/* The kernel's frames. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "model/frame.h"

struct kernel_symbol {
	uint64_t address;
	size_t name; /* where it starts in `names` */
};

/* All zeroes is a new one. It reads /proc/kallsyms when first asked. */
struct kallsyms {
	bool loaded;
	VEC(struct kernel_symbol) symbols;
	VEC(char) names;
	struct table frames; /* by where their names are */
};

/* &frame_unknown if there is no name for it, or NULL if it is part of how the stack was taken. */
struct frame *kallsyms_frame(struct kallsyms *kallsyms, uint64_t address);

/* Appends the address of each kernel frame of a blocked thread, leaf first. Returns how many. */
size_t kallsyms_thread_stack(struct kallsyms *kallsyms, int tid, uint64_t *addresses, size_t limit);

void kallsyms_release(struct kallsyms *kallsyms);
