/* A census of the threads of the processes that the kernel has been told are Python. */
#pragma once

#include "base/vec.h"
#include "bpf/abi/thread_list.h"
#include "kernel/kernel.h"
#include "target/proc.h"

/* In order of tid. */
typedef VEC(struct raw_thread) raw_thread_list;

struct census *census_open(struct kernel *kernel, struct error *error);
void census_close(struct census *census);

/* Replaces what the list holds, with the threads of those processes at least. */
int census_take(struct census *census, const pid_list *pids, raw_thread_list *threads,
		struct error *error);

const struct raw_thread *census_find(const raw_thread_list *threads, int tid);
