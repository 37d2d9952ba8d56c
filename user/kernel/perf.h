/* Perf events that run a BPF program. */
#pragma once

#include <linux/perf_event.h>

#include "base/vec.h"

typedef VEC(int) perf_event_list;

/* As perf_event_open(2), with the program attached. Returns a descriptor or a negative errno. */
int perf_open(struct perf_event_attr attr, int program, int task, int cpu, unsigned long flags);
void perf_close_all(perf_event_list *events);

/* One event on each CPU that is on line. Set the first three, and leave the rest zero. */
struct cpu_events {
	struct perf_event_attr attr;
	int program;
	int cgroup_fd; /* it counts only there, if the kernel can do that; or -1 */
	bool drifting; /* optional: each gets its drifting_period() */

	perf_event_list events;
	struct hotplug *hotplug;
	bool incomplete; /* for want of descriptors or memory, so it is worth trying again */
};

/* Replaces the events that are open. */
int cpu_events_open(struct cpu_events *events);

/* Opens them again after a CPU has come or gone. Call it a few times a second. */
void cpu_events_poll(struct cpu_events *events);

void cpu_events_release(struct cpu_events *events);
