/* What a running CPython remembers of how it was started. See struct runtime_ops. */
#pragma once

#include "runtime/runtime.h"

char *cpython_main_name(const struct instance *instance);
char *cpython_variable(const struct instance *instance, const char *name);
