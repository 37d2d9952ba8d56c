/* Runs the session, and cuts what it sees into windows that follow each other with no gap. */
#pragma once

#include "agent/service_totals.h"
#include "aggregate/profile.h"
#include "base/table.h"
#include "session/session.h"

/* The profiles that are being filled: one for each measure that was asked for, by its mode. */
struct window {
	struct profile *profiles[MODES];
	bool open;
	uint64_t start_ns;
	struct tally tally; /* at its start */
};

/* Set the first three, and leave the rest zero. */
struct recorder {
	struct event_base *loop;
	void (*finished)(void *context); /* the targets have all exited */
	void *context;

	struct session *session;
	struct session_options options;
	uint64_t since_ns;    /* when this session took over */
	uint64_t wall_gap_ns; /* from the clock of samples to the wall clock */
	struct tally earlier; /* of the sessions before */
	VEC(struct window *) windows;
	struct table processes;
	struct service_table services;
};

/*
 * Starts sampling; or goes over to other options, with neither a gap nor an overlap. Between the
 * old session and the new it calls `between`, which must end every window. A failure changes
 * nothing.
 */
int recorder_start(struct recorder *recorder, const struct session_options *options,
		   void (*between)(void *context, uint64_t now_ns), struct error *error);

/* Returns what session_close() does. */
int recorder_close(struct recorder *recorder);

/* Hands over all that has been sampled, and returns the instant to end or begin a window at. */
uint64_t recorder_catch_up(struct recorder *recorder);

/* `modes` has 1 << each. The window must stay where it is until it is ended. */
void recorder_begin(struct recorder *recorder, struct window *window, unsigned int modes,
		    uint64_t start_ns, bool timeline);

/* Its profiles are then the caller's. A window begun at the same instant misses nothing. */
void recorder_end(struct recorder *recorder, struct window *window, uint64_t end_ns);

/* Since the agent started. */
void recorder_tally(const struct recorder *recorder, struct tally *tally);
