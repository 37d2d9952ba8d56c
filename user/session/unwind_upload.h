/* Keeps the kernel supplied with the unwind tables of the code that the targets run. */
#pragma once

#include "kernel/kernel.h"
#include "resolve/native.h"

struct unwinder *unwinder_open(struct kernel *kernel, struct natives *natives, struct error *error);
void unwinder_close(struct unwinder *unwinder);

/* Makes the tables of what a process has mapped, ahead of its samples. NULL does nothing. */
void unwinder_survey(struct unwinder *unwinder, int pid);

/* The kernel has met a file that it has no table for. */
void unwinder_answer(struct unwinder *unwinder, const struct raw_library *record);
