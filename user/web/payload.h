/* The data of the page, as JSON. payload.js describes it, and reads it. */
#pragma once

#include "format/format.h"

void payload_write(const struct profile *profile, const struct format_options *options, FILE *out);
