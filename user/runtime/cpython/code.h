/* Code objects: what the kernel copied of one, and what it had to leave behind. */
#pragma once

#include "runtime/runtime.h"

struct code *cpython_code_decode(struct instance *instance, const struct raw_code *raw,
				 size_t size);
bool cpython_code_remains(const struct instance *instance, const struct code_identity *identity);
