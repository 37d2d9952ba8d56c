/* Sizes and counts for people. Each text lasts to the end of the expression. */
#pragma once

#include "base/util.h"

/* Three significant digits, in powers of 1000: "412 B", "38.0 MB", "1.90 GB". */
#define bytes_text(bytes) (quantity_format(bytes, "B", false).text)

/* The same with a sign: "+38.0 MB", or "0". */
#define bytes_change_text(bytes) (quantity_format(bytes, "B", true).text)

/* "4120", "12.3 k", "8.10 M" */
#define count_text(count) (quantity_format(count, "", false).text)

struct quantity_buffer {
	char text[32];
};

struct quantity_buffer quantity_format(int64_t quantity, const char *unit, bool with_sign);
