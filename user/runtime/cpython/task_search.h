/* Finds the tasks of an interpreter, while others come and go. */
#pragma once

#include "runtime/cpython/task_reader.h"

/* What the searches of all of a process's interpreters have used up. It starts as zeroes. */
struct search_cost {
	size_t steps, retries;
};

/*
 * Adds the address of every task that exists from the call to its return. It may add some twice,
 * and others that are no longer tasks. Returns -ENOENT if the interpreter has not imported asyncio,
 * and -EAGAIN if some may be missing.
 */
int task_search(struct task_reader *reader, const struct instance *instance, uint64_t interpreter,
		struct search_cost *cost, address_list *tasks);
