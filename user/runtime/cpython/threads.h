/* What a running CPython knows about its threads and its imports. See struct runtime_ops. */
#pragma once

#include "runtime/runtime.h"

char *cpython_thread_name(struct instance *instance, uint64_t thread_id);
int cpython_list_threads(const struct instance *instance, runtime_thread_list *threads);
void cpython_import_roots(const struct instance *instance, path_list *roots);
