/* Processes that look like Python from outside, but whose interpreter cannot be examined. */
#pragma once

#include "discover/discovery.h"

/* Judges by its name, its program and its mappings, as far as we may see them. */
bool process_looks_like_python(int pid);

/* Says in one line, for free(), what `err` from discovery_inspect() means and what to do. */
char *unreadable_problem(int err);

/* Completes `finding`, and gives an instance that has that problem. */
struct instance *unreadable_instance(int pid, struct finding *finding, int err);
