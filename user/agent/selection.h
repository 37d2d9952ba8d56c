/* The part of a window that one reader wants. */
#pragma once

#include "aggregate/profile.h"

/* All zeroes takes every sample, with no times and no pauses. */
struct selection {
	const char *service;	    /* or a replica, as in labels_replica() */
	bool timeline;		    /* keep the times and the pauses */
	const struct labels *stamp; /* added to every sample's */
};

/* These give gzipped pprof, for free(). */
char *profile_pprof(struct profile *profile, size_t *size);
char *profile_selection_pprof(const struct profile *from, const struct selection *selection,
			      size_t *size);
