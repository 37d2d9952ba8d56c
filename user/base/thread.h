/* Work that is kept off the sampler's thread. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct event_base;
struct job;

/* Starts a thread that takes no signals. It exits the program if none can be had. */
pthread_t thread_start(const char *name, void *(*run)(void *context), void *context);

/* Runs `work` on a thread of its own, and then any `done` on the loop. NULL if it cannot start. */
struct job *job_start(struct event_base *loop, void (*work)(void *context),
		      void (*done)(void *context), void *context);

/* Waits for `work`, and calls `done` now. It takes NULL. */
void job_finish(struct job *job);

/* For the program's end, which should not wait: `done` is never called, and nothing is freed. */
void job_abandon(struct job *job);
