/* Shortens the path of a source file to what an import would call it: django/db/query.py. */
#pragma once

#include "runtime/runtime.h"

/* All zeroes is an empty one. It remembers which directories are packages. */
struct filenames {
	struct table directories;
};

/* Returns a suffix of `path`. */
const char *filenames_shorten(struct filenames *filenames, const struct instance *instance,
			      const char *path);
void filenames_release(struct filenames *filenames);
