/* The parked greenlets of a process. A running one's frames are simply those of its thread. */
#pragma once

#include "runtime/cpython/task_reader.h"

/* False if the interpreter has not imported greenlet. */
bool greenlets_add(struct task_reader *reader, const struct instance *instance,
		   uint64_t interpreter, struct task_list *list);

/* Finds where the library, which is this module, keeps the greenlets of a thread. */
bool greenlets_locate(const struct cpython_heap *heap, uint64_t module, uint64_t thread_id,
		      struct request_greenlets *place);

/* The innermost frame of a greenlet that is parked, or 0. */
uint64_t greenlet_parked_frame(const struct cpython_heap *heap,
			       const struct request_greenlets *place, uint64_t greenlet);
