/* The hooks on signals, which take the stacks of a process that one kills. */
#pragma once

#include "bpf/abi/deaths.h"
#include "kernel/kernel.h"

struct death_hooks *death_hooks_attach(struct kernel *kernel, struct error *error);
void death_hooks_detach(struct death_hooks *hooks);

/* Takes what has been noted of a process. False if no signal has threatened it. */
bool death_hooks_take_termination(struct death_hooks *hooks, int pid,
				  struct termination *termination);
