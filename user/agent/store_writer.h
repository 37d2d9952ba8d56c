/*
 * Where closed windows go: a thread stores each, prunes the store, and offers it to the
 * shippers.
 */
#pragma once

#include "agent/config.h"
#include "agent/shipper.h"

struct store_writer;

enum window_loss {
	WINDOW_DISK_FULL,
	WINDOW_WRITE_FAILED,
	WINDOW_DISK_SLOW, /* too many were already waiting for it */
	WINDOW_LOSSES,
};

struct store_writer_stats {
	uint64_t written, lost[WINDOW_LOSSES];
	uint64_t windows, bytes; /* in the store now */
};

struct store_writer *store_writer_open(const char *directory, struct error *error);

/* Stores what is still waiting, and ends the shippers. NULL is allowed. */
void store_writer_close(struct store_writer *writer);

/* The step of a change that can fail, and then the one that cannot. That takes the clients. */
int store_writer_prepare(struct store_writer *writer, const struct config *config,
			 struct error *error);
void store_writer_configure(struct store_writer *writer, struct config *config);

/* Takes the window, and returns at once. Its samples get `labels` as well as their own. */
void store_writer_add(struct store_writer *writer, struct profile *window,
		      const struct labels *labels);

/* Waits until all that was added is stored, and has the shippers try at once. */
void store_writer_flush(struct store_writer *writer);

/* Whether a window is queued for a receiver. One that is not answering counts only if `or_stuck`.
 */
bool store_writer_is_sending(struct store_writer *writer, bool or_stuck);

struct store_writer_stats store_writer_stats(struct store_writer *writer);
struct shipper *store_writer_shipper(const struct store_writer *writer, enum receiver_id receiver);
