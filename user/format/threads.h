/* A profile's samples sorted by thread, for the formats that show each thread by itself. */
#pragma once

#include "aggregate/profile.h"

struct thread_samples {
	int64_t pid, tid;	    /* 0 where unknown */
	const char *command, *name; /* the last known, or NULL */
	uint64_t total;
	VEC(uint32_t) entries, ticks, events; /* their ids, in the profile's order */
};

struct threads {
	VEC(struct thread_samples *) list; /* the busiest first */
};

void threads_collect(struct threads *threads, const struct profile *profile);
void threads_release(struct threads *threads);

/* "MainThread (app.py, pid 12, tid 12)", for free(). */
char *thread_describe(const struct thread_samples *thread);
