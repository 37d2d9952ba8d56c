/* The lines of source that go into the page: only those near a line that was sampled. */
#pragma once

#include <jansson.h>

#include "aggregate/profile.h"

/* [[path, {line number: text}], ...], with no entry for a file that `read_source` refuses. */
json_t *excerpts_collect(const struct profile *profile,
			 char *(*read_source)(const char *path, size_t *size));
