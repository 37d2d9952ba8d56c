/* One stack as text or as JSON, the same in every command. Both are leaf first. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/sample.h"

/* {name, qualname, filename, line, kind}, with `jit` and `inlined` where they are true. */
json_t *frame_json(const struct frame *frame);
json_t *stack_json(const struct stack *stack);

/* A line for each frame, after `indent` spaces. */
void frame_print(FILE *out, const struct frame *frame, int indent);
void stack_print(FILE *out, const struct stack *stack, int indent);

/* Writes an indented document and a newline, and frees the value. */
void json_print(FILE *out, json_t *value);
