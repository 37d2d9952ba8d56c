/* Why a thread waited, from the system call that it was in. */
#pragma once

#include "model/sample.h"
#include "runtime/runtime.h"

struct blockage {
	long syscall;	    /* -1 outside any */
	unsigned int flags; /* enum wait_flags */
	unsigned int file_mode;
};

enum wait_reason blockage_reason(const struct blockage *blockage, const struct stack *stack);

/* What /proc says of a thread that is blocked now, in this ps(1) state. False if it is not. */
bool blockage_read(const struct instance *instance, int tid, char state, struct blockage *blockage);

/* Whether the thread had nothing to do: a loop in its poll, a worker that waited for work. */
bool blockage_is_idle(const struct blockage *blockage, const struct stack *stack);
