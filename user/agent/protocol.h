/* How a window is put to each kind of receiver, and what its answers mean. */
#pragma once

#include "agent/split.h"
#include "net/client.h"

/* One request. Its query and body are for free(). */
struct payload {
	char *query;
	const char *const *headers;
	void *body;
	size_t size;
};

/* What the config says about requests. */
struct packing {
	bool compress;
	bool fixed_version; /* the label `version` is the config's, not a service's */
	bool fixed_request; /* likewise `request` */
};

enum verdict {
	VERDICT_ACCEPTED,
	VERDICT_PARTLY, /* and the rest is not wanted again */
	VERDICT_REJECTED,
	VERDICT_OUTAGE,	   /* it may be tried again, and the receiver seems to be at fault */
	VERDICT_AMBIGUOUS, /* it may be tried again, but may itself be at fault */
};

static inline bool verdict_is_final(enum verdict verdict)
{
	return verdict < VERDICT_OUTAGE;
}

struct protocol {
	const char *name;
	struct split_rules rules;
	struct payload (*pack)(const struct split *split, size_t part, struct packing packing);

	/* For a status of 400 or more. */
	enum verdict (*judge_error)(const struct client_response *response);
};

extern const struct protocol protocol_otlp, protocol_pyroscope;

/* Pyroscope allows 30 labels on a series, and adds 4 of its own. */
#define PYROSCOPE_LABELS_MAX 26
#define PYROSCOPE_FIXED_LABELS_MAX 21 /* beside those that say which service and where */

/* Unless it was accepted, sets *why to a printable text for free(). */
enum verdict response_judge(const struct protocol *protocol, const struct client_response *response,
			    char **why);
