/*
 * Opens perf events. Functions give a descriptor that closes on exec, or a negative errno.
 *
 * Some kernels allow that only with CAP_SYS_ADMIN, and events are opened all through a run: for a
 * CPU that comes on line, a new process's watchpoint, or a reload. So that a long-lived process
 * need not keep the capability, a helper process that does nothing else can open them for it.
 */
#pragma once

#include <linux/perf_event.h>

/* The arguments are those of perf_event_open(2). It takes software events and breakpoints. */
int perf_syscall(const struct perf_event_attr *attr, int pid, int cpu, unsigned long flags);

/* Opens a kprobe on the entry of a function, for every process. */
int perf_open_kprobe(const char *function);

/* Returns 0 if the CPU clock can be sampled, or the errno. */
int perf_try(void);

/* Forks the helper, which first calls `confine`. It exits when this process does. */
int perf_start_helper(int (*confine)(void));
