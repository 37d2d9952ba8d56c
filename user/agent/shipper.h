/* A thread that sends stored windows to one receiver, until each is taken or refused. */
#pragma once

#include "agent/protocol.h"
#include "agent/store.h"
#include "net/client.h"

struct shipper;

enum window_result {
	RESULT_SENT,
	RESULT_PARTIAL,
	RESULT_REJECTED,
	RESULT_EXPIRED, /* removed from the store before its turn */
	RESULT_CORRUPT,
	RESULT_COUNT,
};

struct shipper_stats {
	bool enabled;
	bool stuck; /* the last try failed, and the next is not yet due */
	uint64_t queued, oldest_ns;
	uint64_t windows[RESULT_COUNT];
	uint64_t retries, bytes;
};

/* It does nothing until it is given a client. */
struct shipper *shipper_new(const struct protocol *protocol, const struct store *store);

/* Lets a request that is under way finish, for a moment: to cut it off might send it twice. */
void shipper_free(struct shipper *shipper);

/* Opens the queue. It must succeed before a client is given. */
int shipper_prepare(struct shipper *shipper, struct error *error);

/* Takes the client, for every request after the one under way. NULL stops the sending. */
void shipper_use(struct shipper *shipper, struct client *client, struct packing packing);

/*
 * Call the first before a window is stored, so that no crash leaves one that is never sent. If it
 * returns true, call the second afterwards.
 */
bool shipper_expect(struct shipper *shipper, struct span span);
void shipper_offer(struct shipper *shipper, struct span span, bool stored);

/* Ends a back-off now, but not a wait that the receiver asked for. */
void shipper_hurry(struct shipper *shipper);

struct shipper_stats shipper_stats(struct shipper *shipper);
const char *shipper_name(const struct shipper *shipper);
