/* Samples on the CPU clock. */
#pragma once

#include "kernel/kernel.h"
#include "target/proc.h"

/* What is to be sampled. The program checks the scope too; this is to spare the others. */
struct cpu_target {
	const pid_list *members; /* the processes that there are now, or NULL for no such list */
	int cgroup_fd;		 /* or -1 */
	unsigned int rate;
	bool native_threads; /* also sample the threads that run no Python */
	bool pypy;	     /* its walker is a quarter of what the verifier checks */
};

struct cpu_clock *cpu_clock_open(struct kernel *kernel, const struct cpu_target *target,
				 struct error *error);

/* Replaces the program, if that has no walker for PyPy. */
int cpu_clock_add_pypy(struct cpu_clock *clock, struct error *error);

/* Call it a few times a second. */
void cpu_clock_poll(struct cpu_clock *clock, const struct counters *counters);

/* NULL is allowed. */
void cpu_clock_close(struct cpu_clock *clock);
