/* The agent's parts, and its life from start to end. */
#pragma once

#include "agent/recorder.h"
#include "agent/store_writer.h"

struct agent {
	const struct flags *flags;
	struct config *config;
	struct event_base *loop;
	struct recorder recorder;
	struct store_writer *writer;
	struct server *server;
	struct scrapes *scrapes;
	struct pages *pages;

	struct window window; /* the open one */
	struct event *window_timer;
	uint64_t window_due_ns;

	uint64_t started_wall_ns;
	uint64_t reloads, failed_reloads;
	bool ending;  /* it no longer samples */
	int ended_by; /* a signal, or 0 */
};

/* Takes the config, runs until a signal or the targets' exit, and returns the exit status. */
int agent_run(const struct flags *flags, struct config *config);
