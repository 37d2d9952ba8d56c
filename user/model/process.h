/* A Python process, from its start or exec to its exit or next exec. */
#pragma once

#include "model/labels.h"
#include "model/native.h"

enum process_traits {
	TRAIT_FREE_THREADED = 1 << 0,
	TRAIT_JIT = 1 << 1, /* built with a compiler to machine code */
	TRAIT_FRAME_POINTERS = 1 << 2,
	TRAIT_UNTESTED = 1 << 3,	  /* newer than any release that pybpf knows */
	TRAIT_EXCLUSIVE_STORES = 1 << 12, /* its atomics start over after any trap */
	TRAIT_TIER_TWO = 1 << 8, /* built with the optimiser of the JIT, but only to interpret */
};

/* It owns its strings, which are printable. */
struct process {
	int pid; /* in pybpf's pid namespace */
	unsigned int uid;
	uint32_t mount_namespace;
	uint64_t known_ns; /* since when the session has known it */
	char *runtime;	   /* "CPython" */
	char *version;	   /* "3.14.2" */
	unsigned int traits;
	char *command_line; /* the arguments, joined by spaces */
	char *name;	    /* the script or module that it runs, or else its program */
	char *cgroup;	    /* its path in the v2 hierarchy, or NULL */
	char *problem;	    /* why it gives no stacks, or NULL */

	struct jit_report jit; /* only for those that ask: see instance_read_jit() */
	struct labels labels;  /* which all its samples carry */
	void *owner;	       /* for the consumer's use */
};

void process_release(struct process *process);

/* "jit" for machine code, "interpreter" for tier two alone, or NULL: CPython's own words. */
static inline const char *process_jit_backend(const struct process *process)
{
	if (process->traits & TRAIT_JIT)
		return "jit";
	return process->traits & TRAIT_TIER_TWO ? "interpreter" : NULL;
}
