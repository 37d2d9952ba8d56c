/* The plans by which samples find their requests, and the programs that time those. */
#pragma once

#include "kernel/kernel.h"
#include "kernel/watchpoint.h"

/* The kernel must have WALK_REQUESTS. It drops a plan by itself when its process ends. */
bool request_plan_put(struct kernel *kernel, int pid, const struct request_plan *plan);
bool request_plan_get(const struct kernel *kernel, int pid, struct request_plan *plan);
void request_plan_drop(struct kernel *kernel, int pid);

struct request_program *request_program_open(struct kernel *kernel, struct error *error);
void request_program_close(struct request_program *program);

/* For requests that suspend. It slows every system call of the machine. */
int request_program_hook_syscalls(struct request_program *program, struct error *error);

/* Those of one plan, in a process and in the children that it forks from now on. */
struct request_watch {
	struct watchpoint *starts[REQUEST_ENTRIES], *ends[REQUEST_ENTRIES];
};

/* Returns a negative errno for watchpoint_failure(). */
int request_watch_set(struct request_program *program, int pid, const struct request_plan *plan,
		      struct request_watch *watch);
void request_watch_clear(struct request_watch *watch);

/* What one hit takes from the target on this machine. */
uint64_t request_program_hit_ns(const struct request_program *program);

/* How many starts and ends have been lost so far. */
uint64_t request_program_lost(const struct request_program *program);

/* How often the thread has come back from epoll. */
uint64_t request_program_polls(const struct request_program *program, int tid);
