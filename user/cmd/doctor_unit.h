/* Runs doctor again under the conditions of a systemd service, which need not be running. */
#pragma once

#include "base/error.h"

/* Replaces this process with `pybpf doctor ARGUMENTS...` in a copy of the unit, or fails. */
int doctor_exec_in_unit(const char *unit, char **arguments, struct error *error);

/* Whether this is that second run. */
bool doctor_is_in_unit(void);
