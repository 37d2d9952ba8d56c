/* The deaths in a saved profile, as `report` lists them. */
#pragma once

#include "format/format.h"

/* Writes nothing if there are none. */
void text_write_deaths(const struct profile *profile, const struct format_options *options,
		       FILE *out);
