/* References that wait for their turn: cheapest first, and of those the oldest. */
#pragma once

#include "heap/tree.h"

struct reference {
	uint64_t address;
	uint32_t owner, step; /* ids in the tree; a step of 0 is none */
};

struct queue *queue_new(void);
void queue_free(struct queue *queue);

/* It may drop a reference to an object for which one that costs no more is waiting. */
void queue_push(struct queue *queue, unsigned int cost, struct reference reference);

/* False if none costs less than the limit. */
bool queue_pop(struct queue *queue, unsigned int cost_limit, struct reference *reference);

size_t queue_footprint(const struct queue *queue);
