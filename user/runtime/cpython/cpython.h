/* CPython, from 3.8 on. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops cpython_ops;
