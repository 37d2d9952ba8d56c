/* The table of what grew and what shrank. */
#pragma once

#include "format/format.h"

void text_write_diff(const struct profile *after, const struct format_options *options, FILE *out);
