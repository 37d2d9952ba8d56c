/* PyPy 7.3 on x86-64. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops pypy_ops;
