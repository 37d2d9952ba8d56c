#include "print/stack.h"

#include "format/format.h"

json_t *frame_json(const struct frame *frame)
{
	return json_pack("{ss ss* ss? sI ss so* so*}", "name", frame->short_name ?: frame->name,
			 "qualname", frame->short_name ? frame->name : NULL, "filename",
			 frame->file, "line", (json_int_t)frame->line, "kind",
			 frame_kind_name(frame->kind), "jit",
			 frame->flags & FRAME_JIT ? json_true() : NULL, "inlined",
			 frame->flags & FRAME_INLINED ? json_true() : NULL);
}

json_t *stack_json(const struct stack *stack)
{
	json_t *array = json_array();

	for (size_t at = 0; at < stack->depth; at++)
		json_array_append_new(array, frame_json(stack->frames[at]));
	return array;
}

void frame_print(FILE *out, const struct frame *frame, int indent)
{
	char *text = frame_spell(frame);

	fprintf(out, "%*s%s\n", indent, "", text);
	free(text);
}

void stack_print(FILE *out, const struct stack *stack, int indent)
{
	for (size_t at = 0; at < stack->depth; at++)
		frame_print(out, stack->frames[at], indent);
}

void json_print(FILE *out, json_t *value)
{
	json_dumpf(value, out, JSON_INDENT(2));
	fputc('\n', out);
	json_decref(value);
}
