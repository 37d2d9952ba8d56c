/* One stretch of a thread's time off the CPU, on its way to samples and an event. */
#pragma once

#include "model/event.h"
#include "source/waits/reason.h"

enum idleness {
	NOT_IDLE,
	MAY_BE_IDLE,	/* it is too early to tell */
	IDLE_BY_CHOICE, /* the application's own loop sleeps there, which may be worth a look */
	IDLE,
};

/* The thread was blocked from the start, and then in the run queue to the end. */
struct wait {
	struct sample sample; /* for its stack, its thread and its peer */
	struct blocking_call call;
	uint64_t start_ns, woken_ns, end_ns;
	uint64_t id;	 /* its start as the kernel has it, or 0 if that did not see it begin */
	uint64_t ran_ns; /* all the CPU time that the thread had had before it */
	struct thread_stack holder;
	bool deadlocked;

	/* The account fills these in. */
	enum wait_reason reason;
	uint64_t place; /* a hash of its stack and its reason */
	enum idleness idleness;
	bool resumes; /* the thread has done next to nothing since it last waited there */
	bool unfinished;
};
