/* What a runtime needs in order to list the tasks of a process. */
#pragma once

#include "bpf/abi.h"
#include "model/task.h"

enum task_kinds {
	TASKS_ASYNCIO = 1 << 0,
	TASKS_GREENLETS = 1 << 1, /* these take a pass over all of the process's heap */
};

/* Frames are named as a sample's are: by a RECORD_CODE first, and then by a WORD_CODE's value. */
struct task_query {
	enum task_kinds kinds;
	void *context;
	void (*code)(void *context, const struct raw_code *raw, size_t size);
	struct frame *(*frame)(void *context, uint64_t value);
};
