/* CPython's GILs and collectors, from outside. These serve runtime_ops, which describes them. */
#pragma once

#include "runtime/cpython/build.h"

/* Whatever cannot be believed is left zero, and pybpf does without it. */
void cpython_latency_derive(const struct cpython_build *build, struct latency_layout *layout);

uint64_t cpython_gil_at(const struct instance *instance, uint64_t address);
void cpython_gc_flags(const struct instance *instance, flag_list *flags);
int cpython_gc_stats(const struct instance *instance, bool all_interpreters,
		     gc_record_list *records, struct error *error);
