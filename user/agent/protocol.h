/* How a window is put to each kind of receiver, and what its answers mean. */
#pragma once

#include "aggregate/profile.h"
#include "net/client.h"

/* One request. Its query and body are for free(). */
struct payload {
	char *query;
	const char *const *headers;
	void *body;
	size_t size;
};

enum verdict {
	VERDICT_ACCEPTED,
	VERDICT_PARTLY, /* and the rest is not wanted again */
	VERDICT_REJECTED,
	VERDICT_LATER,
};

struct protocol {
	const char *name;

	/* Packs the window's request of that number, from 0; false past the last. */
	bool (*pack)(const struct profile *window, size_t number, bool compress,
		     struct payload *payload);
};

extern const struct protocol protocol_otlp, protocol_pyroscope;

/* Unless it was accepted, sets *why to a printable text for free(). */
enum verdict response_judge(const struct client_response *response, char **why);
