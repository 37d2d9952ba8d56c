/* Code objects: what the kernel copied of one, and what it had to leave behind. */
#pragma once

#include "runtime/runtime.h"

struct code *cpython_code_decode(struct instance *instance, const struct raw_code *raw,
				 size_t size);
enum code_fate cpython_code_fate(const struct instance *instance,
				 const struct code_identity *identity);
