/* CPython's three encodings of a line table. */
#pragma once

#include "runtime/code.h"

/* Decodes as much of a code object's table as makes sense. Offsets are in bytes. */
void cpython_lines_decode(uint32_t minor, const uint8_t *table, size_t size, uint32_t first_line,
			  line_table *lines);
