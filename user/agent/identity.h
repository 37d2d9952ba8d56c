/* Who a process is, in the terms that a fleet is searched by. */
#pragma once

#include "base/table.h"
#include "model/process.h"

#define SERVICE_NAME_MAX 255

/*
 * Adds its executable, runtime, container, unit, pod and service to its labels. `live` holds the
 * other processes: one that exits before it can be read takes after one that it was forked from.
 */
void identity_label(struct process *process, const struct table *live);

/* The value of OTEL_SERVICE_NAME in an environment block, printable and for free(); or NULL. */
char *environment_service(int fd, bool *readable);
