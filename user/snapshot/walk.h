/* Walks a thread's stack from user space, with the walker that the kernel runs. */
#pragma once

#include "bpf/abi/thread_list.h"
#include "kernel/kernel.h"
#include "resolve/resolver.h"

/* In place of a state: a search of the runtime's list is known to be in vain. */
#define STATE_NOT_LISTED 1

struct walker *walker_new(const struct kernel *kernel, struct resolver *resolver);
void walker_free(struct walker *walker);

/*
 * As resolver_take_sample(), whose draft it leaves behind. `state` is the runtime's own for the
 * thread, which saves a search, or 0. The stack is true only if the thread did not run meanwhile.
 */
enum loss walker_walk(struct walker *walker, struct instance *instance,
		      const struct raw_thread *thread, uint64_t state, struct sample *sample);
