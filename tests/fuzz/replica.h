/*
 * As much of a real process as one reading of it touches, in a form that can be mutated.
 *
 * Random bytes would never pass for an interpreter's heap, and a model of one would only hold what
 * we already believe. So the seeds are taken from real interpreters, by running the reading itself.
 */
#pragma once

#include "runtime/runtime.h"

struct reading {
	char key;

	/* Returns how many things it found. `variant` is any number, and 0 during a capture. */
	size_t (*run)(struct instance *instance, uint32_t variant);
};

/* Writes an input to `path`, unless the reading finds nothing in that process. */
void replica_capture(const struct reading *reading, int pid, const char *path);

/* Returns what the reading does, or 0 for an input that is no replica. */
size_t replica_read(const struct reading *reading, const uint8_t *data, size_t size);

size_t replica_mutate(uint8_t *data, size_t size, size_t limit, unsigned int seed);
