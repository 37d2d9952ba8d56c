/* The frames for a place in a library, made when it is first met and kept in a bounded cache. */
#pragma once

#include "model/frame.h"
#include "resolve/libraries.h"

struct site {
	bool interpreter; /* it is in the interpreter's own file */
	bool eval;	  /* ...and there, by its symbol, in the eval loop */
	bool greenlet;	  /* it is in the extension module of that name */
	bool wrapper;	  /* see demangle() */
	size_t count;
	struct frame *frames[]; /* innermost first: all but the last were inlined */
};

struct sites {
	struct libraries *libraries;
	struct table by_place;
};

/* For the value of a WORD_NATIVE. NULL if the library has been forgotten. */
const struct site *sites_get(struct sites *sites, uint64_t value);

/* Empties the cache if it is full. Until then, all that sites_get() returned stays good. */
void sites_trim(struct sites *sites);
void sites_release(struct sites *sites);
