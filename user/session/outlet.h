/* Where the sources' samples and events go: into the history, and to the session's consumer. */
#pragma once

#include "session/session.h"
#include "session/sources.h"

struct outlet {
	struct source_host host; /* first, so that its emitters can find the rest */
	struct session_hooks hooks;
	const struct sources *sources; /* or NULL */
	int64_t samples_emitted;
};

/* Fills in the host's options, clock and emitters. The options must outlast it. */
void outlet_init(struct outlet *outlet, const struct session_options *options,
		 const struct session_hooks *hooks);
