/* Walks the native stack of a blocked thread in user space, with the kernel's own walker. */
#pragma once

#include "bpf/walk/env.h"
#include "resolve/native.h"

/* The enum walk_options that these frames take, in the kernel and here. */
unsigned int native_walk_options(const struct native_options *options);

/*
 * Adds to the sample what the options ask for, after walk_runtime(). That must have had
 * native_walk_options() among its own.
 */
void natives_walk_thread(struct natives *natives, struct host_walk *host,
			 const struct native_registers *registers);
