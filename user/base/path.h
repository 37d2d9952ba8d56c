/* Following a path to where a file is to be written. */
#pragma once

#include <errno.h>
#include <limits.h>

#include "base/util.h"

/* The errno for a link that another user has put where anyone may put one, as in /tmp. */
#define PATH_PLANTED ENOLINK

struct path_place {
	int directory;		 /* O_PATH, for the caller to close */
	char name[NAME_MAX + 1]; /* which need not exist, and is no link... */
	bool in_proc;		 /* ...unless it is one that only the kernel can follow */
};

/*
 * Follows each link by the rule of fs.protected_symlinks, whether or not that is set, and in every
 * component. A link of the user who called sudo is as good as our own.
 */
int path_locate(const char *path, struct path_place *place);
