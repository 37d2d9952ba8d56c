/* Why a thread waited, from the system call that it was in. */
#pragma once

#include "model/sample.h"
#include "runtime/runtime.h"

struct blocking_call {
	long syscall;	    /* -1 outside any */
	unsigned int flags; /* enum wait_flags */
	unsigned int file_mode;
	uint64_t futex;

	/* Only call_read() gives these. */
	uint32_t fd;
	bool several_files, has_timeout;
};

enum wait_reason call_reason(const struct blocking_call *call, const struct stack *stack);

/* What /proc says of a thread that is blocked now, in this ps(1) state. False if it is not. */
bool call_read(const struct instance *instance, int tid, char state, struct blocking_call *call);

/* Whether a wait on a lock there is one to be woken, as in Event.wait(), so that none holds it. */
bool stack_awaits_signal(const struct stack *stack);
