/* CPython's JIT: whether a build has one, and what it has compiled in a process. */
#pragma once

#include "runtime/runtime.h"

/* TRAIT_JIT, TRAIT_TIER_TWO or 0. */
unsigned int cpython_jit_traits(const struct elf_file *file);

void cpython_jit_report(const struct instance *instance, struct jit_report *report);
