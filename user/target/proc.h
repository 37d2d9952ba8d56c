/* What /proc says about a process. Functions return a negative errno; -ESRCH if it is gone. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/vec.h"

typedef VEC(int) pid_list;

/* Puts them in order, and drops those that repeat. */
void pids_sort(pid_list *pids);
bool pids_include(const pid_list *pids, int pid);

struct proc_stat {
	char name[64]; /* comm, as it is: not yet printable */
	char state;    /* R, S, D, T, Z and so on */
	bool exiting;
	bool kernel_thread;
	int parent;
	unsigned int threads;
	uint64_t cpu_ns;     /* user and system, to the clock tick */
	uint64_t started_ns; /* since boot */
	uint64_t resident;   /* in bytes */
	uint64_t stack;	     /* where its stack began, which an exec changes */
};

/* Opens /proc/PID/NAME. */
int proc_open(int pid, const char *name, int flags);

/* Reads up to size - 1 bytes of it, adds a NUL, and returns the length. */
ssize_t proc_read(int pid, const char *name, char *buffer, size_t size);

/* The same file, to be read by lines; or NULL, with errno. */
FILE *proc_stream(int pid, const char *name);

/* These also take the id of a thread. */
int proc_stat_read(int pid, struct proc_stat *stat);
int proc_thread_stat_read(int pid, int tid, struct proc_stat *stat);
int proc_status_number(int pid, const char *key, uint64_t *number);

/* The inode that stands for one of its namespaces ("pid", "mnt"), or 0. */
uint32_t proc_namespace(int pid, const char *kind);

/* Adds to a list every process, or every thread of one. */
int proc_list(pid_list *pids);
int proc_list_threads(int pid, pid_list *tids);

/* Whether the /proc that is mounted is that of our own pid namespace. */
bool proc_is_ours(void);

/* The number in a file of /proc/sys or /sys, or `otherwise` if that cannot be read. */
long proc_setting(const char *path, long otherwise);

/* Opens with O_PATH a path as the process sees it. No symlink or ".." leads out of `root`. */
int proc_open_beneath(int root, const char *path);

/* The same, but only a regular file, for reading: opening a device or a FIFO has effects. */
int proc_open_regular(int root, const char *path);

/* Opens for reading what an O_PATH descriptor points to, if it is a regular file. Closes that. */
int proc_reopen_regular(int path_fd);
