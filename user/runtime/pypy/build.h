/* What only user space needs to know of a build of PyPy. */
#pragma once

#include "runtime/runtime.h"

/* An array, and a weak reference, after the header that every object has. */
#define PYPY_ARRAY_LENGTH 8
#define PYPY_ARRAY_ITEMS 16
#define PYPY_WEAK_TARGET 8

struct pypy_build {
	int32_t code_handles; /* from the anchor: the pointer to the weak references to all code */
	uint32_t positions;   /* from 3.10 a line table has a position for each instruction */
};

_Static_assert(sizeof(struct pypy_build) <= sizeof(((struct interpreter *)0)->notes), "");

static inline const struct pypy_build *pypy_build(const struct interpreter *interpreter)
{
	return (const struct pypy_build *)interpreter->notes;
}
