/* Runs a session until its time is up, its target exits, or the user interrupts it. */
#pragma once

#include "aggregate/profile.h"
#include "session/session.h"

struct run {
	struct event_base *loop;
	struct session *session;
	uint64_t started_ns, ended_ns;
	bool interrupted; /* by a signal */

	/* Optional: called a few times a second, with the hooks' context. */
	void (*progress)(void *context);
	void *context;

	VEC(char *) deaths; /* as text, for run_close() */
	uint64_t deaths_untold;
};

/* Opens the session. Its `finished` hook should call run_break(). */
int run_open(struct run *run, const struct session_options *options,
	     const struct session_hooks *hooks, struct error *error);

/* Returns with the session stopped and drained. A duration of 0 is no limit. */
void run_until_done(struct run *run, uint64_t duration_ns);

/* Ends the run early, from one of its hooks. */
void run_break(struct run *run);

/* Keeps an EVENT_DEATH, which is told when the run is closed. */
void run_note_death(struct run *run, const struct thread_event *death);

/* For the profile of a run that has ended. */
void run_describe(const struct run *run, const struct session_options *options,
		  struct profile_info *info);

/* Prints the closing line, closes the session, and returns the status to exit with. */
int run_close(struct run *run);
