/* What PyPy's line tables and bytecode say. Both changed in 3.10, which `modern` stands for. */
#pragma once

#include "runtime/code.h"

/* Decodes as much of the table as makes sense. Offsets are in bytes. */
void pypy_lines_decode(bool modern, const uint8_t *table, size_t size, uint32_t first_line,
		       line_table *lines);

/* Whether any instruction jumps back. */
bool pypy_bytecode_loops(bool modern, const uint8_t *bytecode, size_t size);
