/* A process's death, for people and for scripts. */
#pragma once

#include <jansson.h>

#include "print/pause.h"

/* "killed by SIGABRT from gunicorn (pid 7), with 61.2 MB resident", for free(). */
char *death_describe(const struct thread_event *death);

/* The stacks of its other threads, with those that are the same shown once. */
void death_print_others(FILE *out, const struct thread_event *death,
			const struct pause_style *style);

/* Adds the keys that only a death has. */
void death_extend_json(json_t *object, const struct thread_event *death);
