/* Who awaits whom, made fit to show: a forest with identical subtrees folded, and the cycles. */
#pragma once

#include "model/task.h"

#define TASK_CYCLES_MAX 16

typedef VEC(size_t) index_list;

/* Stands for the task at the same index. A task with several waiters hangs under the first. */
struct task_node {
	index_list children; /* one of each shape, the most numerous first */
	size_t copies;	     /* siblings that are just like it, itself included */
	size_t size;	     /* tasks in its subtree */
	uint64_t shape;
	bool closes_cycle; /* it awaits the root of its own tree */
	bool in_cycle;
};

struct task_graph {
	const struct task_list *list;
	struct task_node *nodes;
	index_list roots;
	VEC(index_list) cycles; /* the first few. In each, a task awaits the next. */
	size_t cycle_count;
};

void task_graph_build(struct task_graph *graph, const struct task_list *list);
void task_graph_release(struct task_graph *graph);
