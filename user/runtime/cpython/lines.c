#include "runtime/cpython/lines.h"

struct decoder {
	const uint8_t *at, *end;
	uint32_t offset, line;
};

/* Up to 3.9: pairs of steps, in bytes and in lines, from one line's start to the next. */
static void decode_lnotab(struct decoder *in, line_table *lines)
{
	line_table_add(lines, 0, in->line);
	for (; in->end - in->at >= 2; in->at += 2) {
		in->offset += in->at[0];
		in->line += (int8_t)in->at[1];
		line_table_add(lines, in->offset, in->line);
	}
}

/* 3.10: pairs of a length and a step in lines, where -128 is for instructions with no line. */
static void decode_ranges(struct decoder *in, line_table *lines)
{
	for (; in->end - in->at >= 2; in->at += 2) {
		bool has_line = (int8_t)in->at[1] != -128;

		if (has_line)
			in->line += (int8_t)in->at[1];
		line_table_add(lines, in->offset, has_line ? in->line : 0);
		in->offset += in->at[0];
	}
	line_table_add(lines, in->offset, 0);
}

/* Six bits to a byte, low ones first, with the sign in the lowest. */
static uint32_t read_step(struct decoder *in)
{
	uint32_t value = 0;

	for (int shift = 0; shift < 32 && in->at < in->end; shift += 6) {
		value |= (uint32_t)(*in->at & 0x3f) << shift;
		if (!(*in->at++ & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

enum location_form {
	FORM_ONE_LINE = 10, /* to 12, for steps of 0 to 2 lines; those below stay on the line */
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NONE = 15,
};

/* From 3.11: entries whose first byte, and no other, has its top bit set. */
static void decode_locations(struct decoder *in, line_table *lines)
{
	while (in->at < in->end) {
		uint8_t head = *in->at++, form = head >> 3 & 0xf;

		if (!(head & 0x80))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			in->line += read_step(in);
		else if (form >= FORM_ONE_LINE && form != FORM_NONE)
			in->line += form - FORM_ONE_LINE;
		line_table_add(lines, in->offset, form == FORM_NONE ? 0 : in->line);
		in->offset += 2 * ((head & 7) + 1);
	}
	line_table_add(lines, in->offset, 0);
}

void cpython_lines_decode(uint32_t minor, const uint8_t *table, size_t size, uint32_t first_line,
			  line_table *lines)
{
	struct decoder in = { table, table + size, 0, first_line };

	if (minor >= 11)
		decode_locations(&in, lines);
	else if (minor == 10)
		decode_ranges(&in, lines);
	else
		decode_lnotab(&in, lines);
}
