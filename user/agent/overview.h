/* CPU by service over a range of the store, from its summaries. */
#pragma once

#include <jansson.h>

#include "agent/summary.h"
#include "base/moment.h"

/* Neither end of the range is open. The result is the Summary that web/payload.js describes. */
json_t *overview_build(const char *directory, const span_list *windows, struct time_range range);
