/* What dump and ps say of native frames and of the JIT. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/thread_view.h"

/* Writes the line of a frame of the thread's stack, with its class and address if it is native. */
void native_print_frame(FILE *out, const struct thread_view *thread, size_t frame, int indent);

/* A line that says how the JIT stands, and one for each range; nothing if there is no JIT. */
void jit_print(FILE *out, const struct process *process);

/* Adds `class` and `address` to the thread's `frames`, and all that is known of the JIT. */
void native_extend_json(json_t *object, const struct thread_view *thread);
