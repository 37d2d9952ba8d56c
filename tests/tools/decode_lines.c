/* Reads "MINOR FIRST_LINE LENGTH HEX_TABLE" lines, and prints the line of each instruction. */
#include <stdio.h>

#include "runtime/cpython/lines.h"

int main(void)
{
	size_t capacity = 0;
	char *text = NULL;

	while (getline(&text, &capacity, stdin) > 0) {
		char *at = text;
		uint32_t minor = strtoul(at, &at, 10), first = strtoul(at, &at, 10);
		uint32_t length = strtoul(at, &at, 10);
		VEC(uint8_t) table = { 0 };
		line_table lines = { 0 };

		while (*at == ' ' && at[1] != '\n')
			vec_push(&table, (uint8_t)strtoul(at, &at, 16));
		cpython_lines_decode(minor, table.items, table.count, first, &lines);
		for (uint32_t offset = 0; offset < length; offset += 2) {
			ssize_t run = line_table_find(&lines, offset);

			printf("%s%u", offset ? " " : "", run < 0 ? 0 : lines.items[run].line);
		}
		putchar('\n');
		vec_release(&lines);
		vec_release(&table);
	}
	free(text);
	return 0;
}
