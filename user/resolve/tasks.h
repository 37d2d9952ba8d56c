/* Lists the tasks of a process, suspended ones too, with their frames named. It needs no BPF. */
#pragma once

#include "runtime/runtime.h"

struct task_lister *task_lister_new(bool full_filenames);
void task_lister_free(struct task_lister *lister);

/*
 * Fills in an empty list. Returns -ENOENT if the process has imported nothing that makes tasks of
 * these kinds, -ESRCH if it has gone, and -ENOTSUP if its runtime's cannot be read.
 */
int task_lister_read(struct task_lister *lister, struct instance *instance, enum task_kinds kinds,
		     struct task_list *list, struct error *error);
