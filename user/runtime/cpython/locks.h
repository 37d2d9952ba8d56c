/* Which Python lock a thread waits for, and who holds it. */
#pragma once

#include "runtime/runtime.h"

void cpython_locks(const struct instance *instance, struct futex_wait *waits, size_t count);
