/* Which processes the user asked for. */
#pragma once

#include "base/vec.h"

/* At most one of the ways is filled in. None means every process that pybpf can see. */
struct targets {
	VEC(int) pids;
	char **command;
	const char *cgroup;
	const char *container;
	const char *unit;
	bool all;

	bool no_children;
};

/* "python app.py", "pid 4242", "every Python process" and so on, for free(). */
char *targets_describe(const struct targets *targets);
