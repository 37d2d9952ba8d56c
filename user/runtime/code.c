#include "runtime/code.h"

void code_free(struct code *code)
{
	if (!code)
		return;
	free(code->name);
	free(code->short_name);
	free(code->path);
	vec_release(&code->lines);
	free(code);
}

void line_table_add(line_table *lines, uint32_t offset, uint32_t line)
{
	if (lines->count && lines->items[lines->count - 1].offset == offset)
		lines->count--;
	if (!lines->count || lines->items[lines->count - 1].line != line)
		vec_push(lines, (struct line_run){ offset, line });
}

ssize_t line_table_find(const line_table *lines, uint32_t offset)
{
	return (ssize_t)vec_count_up_to(lines, offset, offset) - 1;
}
