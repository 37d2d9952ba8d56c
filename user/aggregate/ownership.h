/*
 * Which Python frames of a profile are the application's. Every view of "my code" asks here.
 *
 * Code that is not installed is the application's, and so is the package that a server was told to
 * run. In a process that shows no code of the first kind, so is the text of `python -c`, or else
 * the installed package that the process was started as.
 */
#pragma once

#include "aggregate/profile.h"
#include "model/library.h"

#define OWNERSHIP_PATTERNS_MAX 16

/* The user's word. A shell pattern matches a package, a file or a path; the last match counts. */
struct ownership_rules {
	struct ownership_rule {
		const char *pattern; /* borrowed */
		bool application;
	} list[OWNERSHIP_PATTERNS_MAX];
	size_t count;
};

enum owner {
	OWNER_NONE, /* it is not Python */
	OWNER_APPLICATION,
	OWNER_LIBRARY,
};

/* An enum owner for each frame id, for free(). */
uint8_t *profile_owners(const struct profile *profile, const struct ownership_rules *rules);
