/* The arguments and local variables of a CPython frame. See struct runtime_ops. */
#pragma once

#include "runtime/cpython/object.h"

local_list *cpython_locals(const struct instance *instance, uint64_t frame);

/* The slot in which a code object's frames keep a variable once they have started, or -1. */
int cpython_local_index(const struct cpython_heap *heap, uint64_t code, const char *name,
			bool *in_cell);

uint64_t cpython_frame_code(const struct cpython_heap *heap, uint64_t frame);

/* The value of one variable of a frame, or 0. */
uint64_t cpython_local(const struct cpython_heap *heap, uint64_t frame, const char *name);
