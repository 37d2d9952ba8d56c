/* Why a thread waited, from the system call that it was in. */
#pragma once

#include "model/sample.h"
#include "runtime/runtime.h"

struct blocking_call {
	long syscall;	    /* -1 outside any */
	unsigned int flags; /* enum wait_flags */
	unsigned int file_mode;
};

enum wait_reason call_reason(const struct blocking_call *call, const struct stack *stack);

/* What /proc says of a thread that is blocked now, in this ps(1) state. False if it is not. */
bool call_read(const struct instance *instance, int tid, char state, struct blocking_call *call);

/* Whether the thread had nothing to do: a loop in its poll, a worker that waited for work. */
bool call_is_idle(const struct blocking_call *call, const struct stack *stack);
