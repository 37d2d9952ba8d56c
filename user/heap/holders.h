/* Turns the tree of paths into the lists of a report, or into stacks. */
#pragma once

#include "heap/tree.h"
#include "model/heap_report.h"

/* Whether a collection that seems to grow still has `length` items or more, and keeps them. */
struct growth_check {
	bool (*holds)(void *context, const struct container *collection, uint64_t length);
	void *context;
};

/* Adds the holders and the types, in order. Growth takes two walks, and `check` may be NULL. */
void holders_report(const struct tree *tree, unsigned int walks, const struct growth_check *check,
		    struct heap_report *report);

typedef void path_fn(void *context, const struct stack *path, uint64_t bytes);

/* Emits each path's bytes, or those that it has gained. Small paths count with their parents. */
void holders_stacks(const struct tree *tree, bool gained, path_fn *emit, void *context);
