/* The perf event that counts page faults, with its program. */
#pragma once

#include "kernel/kernel.h"

/* Samples every `period`th fault on each CPU. `cgroup_fd` is -1 unless that is the target. */
struct fault_events *fault_events_open(struct kernel *kernel, int cgroup_fd, uint64_t period,
				       struct error *error);
void fault_events_close(struct fault_events *faults);

/* Call it a few times a second. */
void fault_events_poll(struct fault_events *faults);
