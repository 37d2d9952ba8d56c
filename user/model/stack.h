/* Keeping a stack that was only lent, and finding one's way in it. */
#pragma once

#include "model/sample.h"

/* With copies of its frames, for stack_release(). */
struct stack stack_copy(const struct stack *stack);
void stack_release(struct stack *stack);

bool stack_equal(const struct stack *one, const struct stack *other);

/* The Python frame that has `skip` others between it and the leaf, or NULL. */
const struct frame *stack_python_frame(const struct stack *stack, size_t skip);

/* The index of its innermost frame of the application's own, or its depth if it has none. */
size_t stack_own_frame(const struct stack *stack);

/* How many calls deep it is, leaving aside those that start a thread or wait in `threading`. */
size_t stack_call_depth(const struct stack *stack);

/* A quick hash of its Python frames, by their lines. */
uint64_t stack_place_hash(const struct stack *stack);

/* The innermost marker of this kind, or NULL. */
const struct frame *stack_marker(const struct stack *stack, enum marker marker);

/*
 * Whether it is Python code of this name, in a file whose path ends so. Either may be NULL, for
 * any. A frame that is NULL is not.
 */
bool frame_is(const struct frame *frame, const char *file, const char *name);

bool frame_same_function(const struct frame *one, const struct frame *other);
