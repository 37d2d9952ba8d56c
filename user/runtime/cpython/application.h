/* Finds the WSGI or ASGI application of a process, by its shape. */
#pragma once

#include "runtime/cpython/program.h"

enum shape {
	SHAPE_NONE,
	SHAPE_WSGI,
	SHAPE_ASGI,
};

struct application {
	enum shape shape;
	uint64_t code;
	uint64_t object;       /* or 0, where only a frame of it was seen */
	unsigned int argument; /* which one is `environ` or `scope` */
};

/* `frames` are those of all threads, each thread's outermost first. */
struct application application_find(const struct program *program, const address_list *frames);

/* Adds the frames of every thread. Those of one that is running may be torn. */
void program_frames(const struct program *program, address_list *frames);
