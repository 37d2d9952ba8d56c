/* The labels of each thread of a process, kept so that a sample need not build them. */
#pragma once

#include "runtime/runtime.h"

/* They last until the next call. */
struct labels *thread_labels_get(struct instance *instance, const struct raw_sample *raw);
void thread_labels_release(struct instance *instance);
