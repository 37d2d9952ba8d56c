/* Who a process is, in the terms that a fleet is searched by. */
#pragma once

#include "base/table.h"
#include "model/process.h"

/*
 * Adds its executable, runtime, container, unit and pod to its labels, and its service unless it
 * has declared one. `live` holds the other processes.
 */
void identity_label(struct process *process, const struct table *live);
