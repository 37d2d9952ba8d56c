/* The tasks of a process, as a tree or as JSON. */
#pragma once

#include <stdio.h>

#include "print/task_graph.h"

/* A tree ends in [truncated] at this depth. */
#define TASK_TREE_DEPTH_MAX 64

void tasks_print(FILE *out, const struct process *process, const struct task_graph *graph,
		 bool colour);

/* Elements of an array, a line each. `first` says that they are not to start with a comma. */
void tasks_print_json(FILE *out, const struct process *process, const struct task_graph *graph,
		      bool first);
