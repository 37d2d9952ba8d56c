/*
 * Finds a process's code objects by id, in the list of weak references that it keeps for vmprof.
 * The process runs on meanwhile, and its collector moves and frees what is being read.
 */
#pragma once

#include "runtime/runtime.h"

struct pypy_text {
	const uint8_t *bytes; /* NULL where there is none */
	size_t size;
};

struct pypy_function {
	uint32_t first_line;
	struct pypy_text parts[CODE_PARTS];
};

/* It lasts until the next call. NULL if the code is gone, or was never listed. */
const struct pypy_function *pypy_code_list_find(struct instance *instance, uint64_t id);

void pypy_code_list_release(struct instance *instance);
