/* The processes that top lists. One that has exited stays for as long as its samples do. */
#pragma once

#include "aggregate/profile.h"
#include "base/table.h"

#define ROSTER_EXITED_MAX 256

/* What the kernel has charged a process with so far. */
struct usage {
	uint64_t cpu_ns;
	unsigned int threads;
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

struct member {
	int pid;
	const char *user;
	char *version, *command, *problem;
	char *summary; /* the command, after any reason why it gives no stacks */
	uint64_t exited_ns;
	bool listed; /* it has been through roster_update(), and only that may free it */

	struct usage usage;
	uint64_t usage_ns;  /* when that was read */
	double cpu_percent; /* of one CPU, between the last two readings */
	uint64_t samples;
	const char *jit_backend; /* or NULL */
	uint64_t tiers[TIERS];	 /* its samples again, if it has a JIT */

	bool has_no_gil;
	uint64_t share_ns[SHARES];    /* since usage_ns */
	double share_percent[SHARES]; /* of one thread, as cpu_percent is */
};

/* All zeroes but for `read_usage` is an empty one. */
struct roster {
	usage_read_fn *read_usage;
	struct table members, users;
	size_t exited;
};

void roster_add(struct roster *roster, const struct process *process, uint64_t now_ns);
void roster_remove(struct roster *roster, int pid, uint64_t now_ns);

void roster_count(struct roster *roster, const struct sample *sample, uint64_t period_ns);

/* Reads each one's usage and counts its samples in `recent`. It keeps `kept_pid` in any case. */
void roster_update(struct roster *roster, const struct profile *recent, int kept_pid,
		   uint64_t now_ns);

/* The process that these labels are of, or NULL. */
struct member *roster_find(const struct roster *roster, const struct labels *labels);
void roster_release(struct roster *roster);
