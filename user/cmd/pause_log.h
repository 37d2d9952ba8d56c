/* What latency and gc share: a run that writes each pause as it happens, and then a summary. */
#pragma once

#include <regex.h>

#include "cmd/event_options.h"
#include "print/pause.h"

struct pause_log_settings {
	struct event_options events;
	size_t frames;
	bool summary_only, with_idle;
	VEC(regex_t) ignored;

	/* Set by the command. */
	enum mode profile_mode; /* of the samples that go with the pauses into a page or a trace */
	bool by_trigger;
	void (*summarise)(FILE *out, const struct pause_summary *summary,
			  const struct pause_style *style);
};

/* The targets, --threshold, --json, -o and the rest. Its input is a struct pause_log_settings. */
extern const struct argp options_pause_log;

/* Returns the status to exit with. */
int pause_log_run(struct pause_log_settings *settings);
