/* The cgroup v2 hierarchy. Paths are from its root, as /proc/PID/cgroup gives them. */
#pragma once

#include "base/error.h"
#include "target/proc.h"

/* Where the hierarchy is mounted, or NULL. */
const char *cgroup_mount(void);

/* Opens a cgroup by its path in the hierarchy or in the file system. */
int cgroup_open(const char *path, struct error *error);

/* Adds the processes in a cgroup and in all below it. */
void cgroup_list(int cgroup_fd, pid_list *pids);

/* These give a path for free(), or NULL. */
char *cgroup_of_process(int pid);
char *cgroup_with_id(uint64_t id);
