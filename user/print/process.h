/* What a process is, in words and as JSON. */
#pragma once

#include <jansson.h>

#include "model/process.h"

/* "CPython 3.14.2 (free-threaded,jit)", for free(). */
char *process_describe_runtime(const struct process *process);

/* "free-threaded,jit", or "", for free(). */
char *process_list_traits(const struct process *process);

/* {pid, runtime, version, traits, command_line} */
json_t *process_json(const struct process *process);
