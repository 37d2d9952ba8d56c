/* Lists the threads of the processes that the kernel has been told are Python. */
#pragma once

#include "base/vec.h"
#include "bpf/abi/thread_list.h"
#include "kernel/kernel.h"
#include "target/proc.h"

/* In order of tid. */
typedef VEC(struct raw_thread) raw_thread_list;

struct thread_lister *thread_lister_open(struct kernel *kernel, struct error *error);
void thread_lister_close(struct thread_lister *lister);

/* Replaces what the list holds, with the threads of those processes at least. */
int thread_lister_read(struct thread_lister *lister, const pid_list *pids, raw_thread_list *threads,
		       struct error *error);

const struct raw_thread *thread_list_find(const raw_thread_list *threads, int tid);

/* False if the thread's descriptor is no socket. */
bool thread_lister_socket(struct thread_lister *lister, int tid, uint32_t fd,
			  struct raw_socket *socket);
