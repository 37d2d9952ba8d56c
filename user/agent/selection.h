/* The part of a window that one reader wants. */
#pragma once

#include "aggregate/profile.h"

/* All zeroes takes every sample, with no times and no pauses. */
struct selection {
	const char *service;
	enum thread_state {
		STATE_EITHER,
		STATE_RUNNING,
		STATE_WAITING,
	} state;
	bool or_replica;	    /* `service` may also name a pod, as in labels_replica() */
	bool timeline;		    /* keep the times and the pauses */
	const struct labels *stamp; /* added to every sample's */
};

/* As gzipped pprof, for free(). */
char *profile_selection_pprof(const struct profile *from, const struct selection *selection,
			      size_t *size);
