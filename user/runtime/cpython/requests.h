/* Finds where the requests of a CPython process enter, and writes the kernel's plan for them. */
#pragma once

#include "runtime/runtime.h"

extern const struct request_ops cpython_request_ops;
