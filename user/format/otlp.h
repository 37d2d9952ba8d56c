/* A profile as an OTLP export request, by opentelemetry-proto 1.11 (profiles v1development). */
#pragma once

#include "aggregate/profile.h"
#include "base/protobuf.h"

#define OTLP_ROUTE "/v1development/profiles"
#define OTLP_VERSION_HEADER "OTLP-Profiles-Development-Version: 1"

struct otlp_options {
	size_t part;	    /* of a window that takes several requests, so that their ids differ */
	bool fixed_version; /* the label `version` is the user's own, and keeps its name */
	bool fixed_request; /* likewise `request` */
};

/*
 * Each process is a resource, with a profile for its time on the CPU, one for its time off it, and
 * one for each kind of pause. The same input gives the same bytes, ids included.
 */
void otlp_encode(const struct profile *profile, const struct otlp_options *options,
		 struct protobuf *out);

/* Whether a label of this name would stand in for one of pybpf's own, here or in pprof. */
bool otlp_label_is_reserved(const char *key);

/* How many profiles the body of a 200 rejects. Sets *why to a printable copy, or to NULL. */
uint64_t otlp_rejected(const void *body, size_t size, char **why);

/* The message in the body of an error, printable and for free(); or NULL. */
char *otlp_status_message(const void *body, size_t size);

/* Deaths and requests have no profile to go in. */
static inline bool otlp_carries(enum event_kind kind)
{
	return kind <= EVENT_WAIT;
}
