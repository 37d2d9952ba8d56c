/* Which processes the user asked for. */
#pragma once

#include "base/error.h"
#include "target/proc.h"

/* At most one of the ways is filled in. None means every process that pybpf can see. */
struct targets {
	pid_list pids;
	char **command;
	const char *cgroup;
	const char *container;
	const char *unit;
	bool all;

	bool no_children;
};

/* "python app.py", "pid 4242", "every Python process" and so on, for free(). */
char *targets_describe(const struct targets *targets);

/* Fails for a pid that names no living process. The id of a thread becomes that of its process. */
int targets_check_pids(struct targets *targets, struct error *error);

bool targets_are_cgroup(const struct targets *targets);

/* Opens the cgroup that --cgroup, --container or --unit stands for. */
int targets_open_cgroup(const struct targets *targets, struct error *error);

/* Adds the processes that are chosen at this moment. `cgroup_fd` is -1 unless that is the way. */
void targets_list(const struct targets *targets, int cgroup_fd, pid_list *pids);

/* The same, for a caller that has no other use for the cgroup. */
int targets_list_once(const struct targets *targets, pid_list *pids, struct error *error);

/* Explains why none of the pids can be observed, where none runs Python. */
int targets_error(const struct targets *targets, struct error *error);
