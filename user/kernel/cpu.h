/* Samples on the CPU clock. */
#pragma once

#include "kernel/kernel.h"
#include "target/proc.h"

/* What is to be sampled. The program checks the scope too; this is to spare the others. */
struct cpu_target {
	const pid_list *members; /* the processes that there are now, or NULL for no such list */
	int cgroup_fd;		 /* or -1 */
	unsigned int rate;
};

struct cpu_source *cpu_source_open(struct kernel *kernel, const struct cpu_target *target,
				   struct error *error);

/* Call it a few times a second. These two allow NULL. */
void cpu_source_tend(struct cpu_source *cpu, const struct counters *counters);
void cpu_source_close(struct cpu_source *cpu);
