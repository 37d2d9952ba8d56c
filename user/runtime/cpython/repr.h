/* What repr() would say of a value of a built-in type, without running any of the target's code. */
#pragma once

#include "runtime/cpython/object.h"

/* Printable, bounded in depth and length, for free(). Other objects read <Type at 0x...>. */
char *cpython_repr(const struct cpython_heap *heap, uint64_t object);
