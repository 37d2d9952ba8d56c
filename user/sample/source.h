/* A trigger: something in the kernel that makes a program take a stack. */
#pragma once

#include "sample/kernel.h"
#include "target/proc.h"

/* What a source is to watch. The programs check the scope too; this is to spare the others. */
struct source_target {
	const pid_list *members; /* the processes that there are now, or NULL for no such list */
	int cgroup_fd;		 /* or -1 */
	unsigned int rate;
};

struct source {
	const struct source_ops *ops;
};

struct source_ops {
	struct source *(*attach)(struct kernel *kernel, const struct source_target *target,
				 struct error *error);

	/* Optional. Called a few times a second. */
	void (*tend)(struct source *source, const struct counters *counters);

	/* Also frees it. */
	void (*detach)(struct source *source);
};

extern const struct source_ops source_cpu;
