/* The trace and the span that a thread was in. */
#pragma once

#include "base/util.h"

/* Most significant byte first, as W3C Trace Context writes them. All zeroes is none. */
struct span_ids {
	uint8_t trace[16], span[8];
};

bool span_is_set(const struct span_ids *ids);

/* In hexadecimal. It lasts to the end of the expression. */
#define span_trace_text(ids) (span_format(ids).trace)
#define span_text(ids) (span_format(ids).span)

struct span_texts {
	char trace[33], span[17];
};

struct span_texts span_format(const struct span_ids *ids);

/* The reverse. False unless both texts are as span_format() gives them, of ids that are set. */
bool span_parse(const char *trace, const char *span, struct span_ids *ids);
