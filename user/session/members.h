/* The processes that a session starts out with. */
#pragma once

#include "discover/targets.h"
#include "kernel/kernel.h"

/* Whether the kernel is to keep a list of them, where otherwise a cgroup or the machine is meant.
 */
static inline bool targets_are_members(const struct targets *targets)
{
	return targets->pids.count || targets->command;
}

/* Lists them, and gives that list to the kernel. `command` is the pid of one launched, or 0. */
void members_list(pid_list *members, const struct targets *targets, int cgroup_fd, int command,
		  struct kernel *kernel);
