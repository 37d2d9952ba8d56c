/* Lists the asyncio tasks and the greenlets of a CPython process. */
#pragma once

#include "runtime/runtime.h"

/* See runtime_ops.tasks. */
int cpython_tasks(const struct instance *instance, const struct task_query *query,
		  struct task_list *list);
