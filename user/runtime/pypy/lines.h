/* Decodes PyPy's line tables: CPython 3.9's, or from 3.10 on a table of `positions`. */
#pragma once

#include "runtime/code.h"

/* Decodes as much of the table as makes sense. Offsets are in bytes. */
void pypy_lines_decode(bool positions, const uint8_t *table, size_t size, uint32_t first_line,
		       line_table *lines);
