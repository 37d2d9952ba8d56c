/*
 * Which windows are yet to be sent to a receiver: an empty file for each, in DIR/.queue-NAME.
 * Unlike a cursor, that survives a clock that is set back, and can advance on a full disk.
 */
#pragma once

#include "agent/store.h"

typedef VEC(struct span) span_list;

/* Returns the queue's descriptor, and adds what is in it to `queued`, oldest first. */
int queue_open(const struct store *store, const char *name, span_list *queued, struct error *error);

int queue_add(int queue, struct span span);
void queue_remove(int queue, struct span span);

/* How many requests are done, of a window that takes several. It is kept as the file's length. */
size_t queue_progress(int queue, struct span span);
void queue_set_progress(int queue, struct span span, size_t done);
