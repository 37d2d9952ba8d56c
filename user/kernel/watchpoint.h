/* Hardware watchpoints, which run a BPF program after each write to an address of a process. */
#pragma once

#include "base/error.h"
#include "base/util.h"

enum watch_flags {
	WATCH_READS = 1 << 0,	 /* as well as writes */
	WATCH_CHILDREN = 1 << 1, /* a forked child inherits the watchpoint, until it is cleared */
};

/* The watchpoints that share a program, and the size of what they watch: 2, 4 or 8 bytes. */
struct watchpoints *watchpoints_new(int program, unsigned int size, enum watch_flags flags,
				    struct error *error);
void watchpoints_free(struct watchpoints *set);

/* How long a hit takes, which in a virtual machine is ten times what it is outside; or 0. */
uint64_t watchpoints_time_hit(const struct watchpoints *set);

/* Watches each thread that the process has or will have. NULL, with errno, on failure. */
struct watchpoint *watchpoint_set(struct watchpoints *set, int pid, uint64_t address);
void watchpoint_clear(struct watchpoint *watchpoint);

/* Why watchpoint_set() failed with this errno. */
const char *watchpoint_failure(int number);

/* Moves watchpoints from the threads to the CPUs, as far as there is room. */
void watchpoints_widen(struct watchpoints *set);

/*
 * Call it a few times a second, with how often the program has run so far in a process in which
 * the address is not watched.
 */
void watchpoints_poll(struct watchpoints *set, uint64_t strays);
