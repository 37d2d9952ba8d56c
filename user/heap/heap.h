/* The objects of one running CPython, walked from outside: once, or three times for growth. */
#pragma once

#include "heap/holders.h"
#include "runtime/runtime.h"

#define HEAP_BUDGET_MIN 250000000
#define HEAP_PERMISSION_ADVICE                                                                     \
	"Run pybpf with sudo, or grant it CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH."

/*
 * `budget` bounds the memory that this takes. With 0 it is a quarter of what the process has
 * resident, at least HEAP_BUDGET_MIN, and at most half of what the machine has available.
 */
struct heap *heap_open(const struct instance *instance, uint64_t budget, struct error *error);
void heap_close(struct heap *heap);

bool heap_is_alive(const struct heap *heap);

/* Fails if the process has ended. */
int heap_walk(struct heap *heap, struct error *error);

/* Of the walks so far. After a third it takes a moment, to see that what grew is not given back. */
void heap_report(struct heap *heap, struct heap_report *report);

/* The bytes of each path after one walk, and those that it has gained after more. */
void heap_stacks(const struct heap *heap, path_fn *emit, void *context);
