/* The parked greenlets of a process. A running one's frames are simply those of its thread. */
#pragma once

#include "runtime/cpython/task_reader.h"

/* False if the interpreter has not imported greenlet. */
bool greenlets_add(struct task_reader *reader, const struct instance *instance,
		   uint64_t interpreter, struct task_list *list);
