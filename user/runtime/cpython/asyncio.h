/* Where asyncio keeps things: by the release's row, and by what the _asyncio module exports. */
#pragma once

#include "runtime/cpython/build.h"

/* Leaves `layout` zeroed for a build whose tasks cannot be followed. */
void asyncio_layout_derive(const struct cpython_build *build, const struct cpython_layout *frames,
			   struct asyncio_layout *layout);

/* The start of the section .AsyncioDebug, from 3.14 on. */
struct asyncio_exports {
	uint64_t task_size, task_name, task_awaited_by, task_is_task, task_awaited_by_is_set;
	uint64_t task_coro, task_node;
	uint64_t interpreter_size, interpreter_tasks;
	uint64_t thread_size, thread_loop, thread_task, thread_tasks;
};

/* Overrides the row in `layout`, unless the exports make no sense. */
bool asyncio_exports_apply(const struct asyncio_exports *exports, struct task_layout *layout);

/* See runtime_ops.task_layout. */
bool asyncio_task_layout(const struct instance *instance, struct task_layout *layout);
