/* The lines of source that go into the page: only those near a line that was sampled. */
#pragma once

#include <jansson.h>

#include "format/format.h"

/* [[path, {line number: text}], ...], with no entry for a file that `read_source` refuses. */
json_t *excerpts_collect(const struct profile *profile, const struct format_options *options);
