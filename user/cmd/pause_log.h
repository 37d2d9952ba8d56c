/* What latency and gc share: a run that writes each pause as it happens, and then a summary. */
#pragma once

#include <regex.h>

#include "cmd/output.h"
#include "print/pause.h"
#include "session/session.h"

struct pause_log_settings {
	struct session_options session;
	struct output output;
	uint64_t duration_ns;
	size_t rows, frames;
	bool json, summary_only, with_idle;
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
