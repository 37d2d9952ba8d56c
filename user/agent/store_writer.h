/*
 * Where closed windows go: a thread stores each, prunes the store, and offers it to the
 * shippers.
 */
#pragma once

#include "agent/config.h"
#include "agent/shipper.h"

struct archive;

enum window_loss {
	WINDOW_DISK_FULL,
	WINDOW_WRITE_FAILED,
	WINDOW_DISK_SLOW, /* too many were already waiting for it */
	WINDOW_LOSSES,
};

struct archive_stats {
	uint64_t written, lost[WINDOW_LOSSES];
	uint64_t windows, bytes; /* in the store now */
};

struct archive *archive_open(const char *directory, struct error *error);

/* Stores what is still waiting, and ends the shippers. NULL is allowed. */
void archive_close(struct archive *archive);

/* The step of a change that can fail, and then the one that cannot. That takes the clients. */
int archive_prepare(struct archive *archive, const struct config *config, struct error *error);
void archive_configure(struct archive *archive, struct config *config);

/* Takes the window, and returns at once. Its samples get `labels` as well as their own. */
void archive_add(struct archive *archive, struct profile *window, const struct labels *labels);

/* Waits until all that was added is stored, and has the shippers try at once. */
void archive_flush(struct archive *archive);

/* Whether a receiver is owed a window. One that is not answering counts only if `patient`. */
bool archive_is_sending(struct archive *archive, bool patient);

struct archive_stats archive_stats(struct archive *archive);
struct shipper *archive_shipper(const struct archive *archive, enum receiver_id receiver);
