#include "model/stack.h"

#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "model/library.h"

struct stack stack_copy(const struct stack *stack)
{
	struct stack copy = { xcalloc(stack->depth, sizeof(struct frame *)), stack->depth };

	for (size_t at = 0; at < stack->depth; at++)
		copy.frames[at] = frame_copy(stack->frames[at]);
	return copy;
}

void stack_release(struct stack *stack)
{
	for (size_t at = 0; at < stack->depth; at++)
		free(stack->frames[at]);
	free(stack->frames);
	*stack = (struct stack){ 0 };
}

bool stack_equal(const struct stack *one, const struct stack *other)
{
	if (one->depth != other->depth)
		return false;
	for (size_t at = 0; at < one->depth; at++)
		if (!frame_equal(one->frames[at], other->frames[at]))
			return false;
	return true;
}

const struct frame *stack_python_frame(const struct stack *stack, size_t skip)
{
	for (size_t at = 0; at < stack->depth; at++)
		if (stack->frames[at]->kind == FRAME_PYTHON && !skip--)
			return stack->frames[at];
	return NULL;
}

/* An installer writes such a script for each command, as bin/gunicorn, to call into a package. */
static bool is_launcher(const struct frame *frame)
{
	const char *path = frame->path ?: "";

	return frame_is(frame, NULL, "<module>") && strstr(path, "bin/") &&
	       !strchr(text_basename(path), '.');
}

size_t stack_own_frame(const struct stack *stack)
{
	for (size_t at = 0; at < stack->depth; at++) {
		const struct frame *frame = stack->frames[at];

		if (frame->kind == FRAME_PYTHON && !frame_in_library(frame) && !is_launcher(frame))
			return at;
	}
	return stack->depth;
}

size_t stack_call_depth(const struct stack *stack)
{
	size_t depth = 0;

	for (size_t at = 0; at < stack->depth; at++)
		depth += frame_is(stack->frames[at], NULL, NULL) &&
			 !frame_is(stack->frames[at], "/threading.py", NULL);
	return depth;
}

uint64_t stack_place_hash(const struct stack *stack)
{
	const struct frame *leaf = stack_python_frame(stack, 0);
	uint64_t hash = leaf ? hash_text(leaf->name, 0) : 0;

	for (size_t at = 0; at < stack->depth; at++) {
		const struct frame *frame = stack->frames[at];

		if (frame->kind == FRAME_PYTHON)
			hash = hash_number(hash +
					   ((uint64_t)frame->first_line << 32 | frame->line));
	}
	return hash;
}

const struct frame *stack_marker(const struct stack *stack, enum marker marker)
{
	for (size_t at = 0; at < stack->depth; at++)
		if (stack->frames[at]->marker == marker)
			return stack->frames[at];
	return NULL;
}

bool frame_is(const struct frame *frame, const char *file, const char *name)
{
	return frame && frame->kind == FRAME_PYTHON &&
	       (!name || !strcmp(frame->short_name ?: frame->name, name)) &&
	       (!file || text_ends_with(frame->path ?: "", file));
}

bool frame_same_function(const struct frame *one, const struct frame *other)
{
	return one == other ||
	       (one->first_line == other->first_line && !strcmp(one->name, other->name) &&
		!strcmp(one->file ?: "", other->file ?: ""));
}
