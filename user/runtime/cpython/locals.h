/* The arguments and local variables of a CPython frame. See struct runtime_ops. */
#pragma once

#include "runtime/runtime.h"

local_list *cpython_locals(const struct instance *instance, uint64_t frame);
