/* The options that latency, gc and requests share. Each words its own help for them. */
#pragma once

#include "cmd/output.h"
#include "session/session.h"

enum {
	OPTION_THRESHOLD = 0x1700,
	OPTION_ROWS,
	EVENT_OPTIONS_END,
};

struct event_options {
	struct session_options session;
	struct output output;
	uint64_t duration_ns;
	size_t rows;
	bool json;

	/* Set by the command. */
	const char *noun;     /* "pause" */
	unsigned int samples; /* within an event of the threshold's length, at the default rate */
};

/* The targets, sampling and -o, for an argp whose parser calls event_options_parse(). */
extern const struct argp_child event_options_children[];

error_t event_options_parse(struct event_options *options, int key, char *arg,
			    struct argp_state *state);
