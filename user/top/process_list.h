/* The processes that top lists. One that has exited stays for as long as its samples do. */
#pragma once

#include "aggregate/profile.h"
#include "base/clock.h"
#include "base/table.h"

#define PROCESS_LIST_EXITED_MAX 256

/* The kernel reports CPU time in steps of 10 ms, so a shorter stretch would give mostly noise. */
#define USAGE_SPAN_MIN_NS (150 * NS_PER_MS)

/* What the kernel has charged a process with so far. */
struct usage {
	uint64_t cpu_ns;
	unsigned int threads;
	char *command;	   /* as it is now, for free(); or NULL */
	uint64_t resident; /* in bytes */
	int parent;
	char state[2]; /* of its main thread, as in ps(1) */
};

typedef bool usage_read_fn(int pid, struct usage *usage);

/* How the innermost Python frame ran, unless the collector or the JIT was at work for it. */
enum tier {
	TIER_INTERPRETED,
	TIER_COMPILED,
	TIER_RUNTIME,
	TIERS,
};

/* What a process's samples say besides their stacks. */
enum share {
	SHARE_GIL,	/* a thread ran with the GIL */
	SHARE_GIL_WAIT, /* a thread waited for it */
	SHARE_COLLECTOR,
	SHARES,
};

struct process_row {
	int pid;
	const char *user;
	char *version, *command, *problem;
	struct labels labels; /* those that its samples carry */
	char *title;	      /* its short command, or that of the ancestor that it works for */
	const char *role;     /* in the second case: "fork", "spawn" and so on */
	char *summary;	      /* the command, after any reason why it gives no stacks */
	uint64_t exited_ns;
	bool listed;   /* it has been through process_list_update(), and only that may free it */
	bool selected; /* the lower pane shows it */

	struct usage usage;
	uint64_t first_resident; /* when it had settled: see SETTLING_NS */
	uint64_t added_ns;
	uint64_t usage_ns;  /* when that was read */
	double cpu_percent; /* of one CPU, between the last two readings */
	uint64_t samples;
	const char *jit_backend; /* or NULL */
	uint64_t tiers[TIERS];	 /* its samples again, if it has a JIT */

	bool has_no_gil, has_subinterpreters;
	uint64_t share_ns[SHARES];    /* since usage_ns */
	double share_percent[SHARES]; /* of one thread, as cpu_percent is */
};

/* All zeroes but for `read_usage` is an empty one. */
struct process_list {
	usage_read_fn *read_usage;
	struct table members, users;
	size_t exited;
};

void process_list_add(struct process_list *process_list, const struct process *process,
		      uint64_t now_ns);
void process_list_remove(struct process_list *process_list, int pid, uint64_t now_ns);

void process_list_count(struct process_list *process_list, const struct sample *sample);

/* Reads each one's usage and counts its samples in `recent`. It keeps `kept_pid` in any case. */
void process_list_update(struct process_list *process_list, const struct profile *recent,
			 int kept_pid, uint64_t now_ns);

/* NULL if it is not listed. */
struct process_row *process_list_get(const struct process_list *process_list, int pid);

/* The process that these labels are of, or NULL. */
struct process_row *process_list_find(const struct process_list *process_list,
				      const struct labels *labels);
void process_list_release(struct process_list *process_list);
