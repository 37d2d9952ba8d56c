#include "runtime/pypy/lines.h"

#include "runtime/cpython/lines.h"

/*
 * For each instruction, a LEB128 number: 0 for no line, or else 1 more than the distance from the
 * first line. That is followed by a 0, or by three bytes about its columns.
 */
static void decode_positions(const uint8_t *at, const uint8_t *end, uint32_t first_line,
			     line_table *lines)
{
	uint32_t offset = 0;

	for (; at < end; offset += 2) {
		uint32_t number = 0;

		for (int shift = 0; shift < 32 && at < end; shift += 7) {
			number |= (uint32_t)(*at & 0x7f) << shift;
			if (!(*at++ & 0x80))
				break;
		}
		line_table_add(lines, offset, number ? first_line + number - 1 : 0);
		if (number && at < end)
			at += *at ? MIN(end - at, 3) : 1;
	}
	line_table_add(lines, offset, 0);
}

void pypy_lines_decode(bool positions, const uint8_t *table, size_t size, uint32_t first_line,
		       line_table *lines)
{
	if (positions)
		decode_positions(table, table + size, first_line, lines);
	else
		cpython_lines_decode(9, table, size, first_line, lines);
}
