/* The history's own copies of stacks. Equal stacks, frames and labels are each kept once. */
#pragma once

#include "aggregate/history.h"

struct stack_store *stack_store_new(void);
void stack_store_free(struct stack_store *store);

const struct history_stack *stack_store_put(struct stack_store *store, const struct sample *sample);

/* A sweep frees whatever has not been kept since the last one. The rest stays where it is. */
void stack_store_keep(const struct history_stack *stack);
void stack_store_sweep(struct stack_store *store);

/* In bytes. */
size_t stack_store_size(const struct stack_store *store);
