/* The threads of the listed processes, as of the last refresh. */
#pragma once

#include "model/sample.h"

struct thread_row {
	int pid, tid;
	char *name;
	uint64_t cpu_ns, cpu_read_ns;
	double cpu_percent;    /* of one CPU, between the last two readings */
	enum wait_reason wait; /* WAIT_NONE if it is running, or has no Python stack */
	struct stack stack;    /* its own copy, which may have no frames */
};

/* In order of tid. */
typedef VEC(struct thread_row) thread_row_list;

/* Adds a row for each thread, with all but its cpu_percent. */
typedef void threads_read_fn(void *context, thread_row_list *rows);

/* Replaces the rows with those of this moment. */
void threads_update(thread_row_list *rows, threads_read_fn *read, void *context);
void threads_clear(thread_row_list *rows);
