/* The table of `report --group-by` and `--every`. */
#pragma once

#include "format/format.h"

void text_write_groups(const struct profile *profile, const struct format_options *options,
		       FILE *out);
