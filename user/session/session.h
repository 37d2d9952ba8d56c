/* A run of observation: finds the targets, samples them, and hands over what it sees. */
#pragma once

#include "base/error.h"
#include "model/tally.h"
#include "source/options.h"

struct event_base;
struct session;

/* Any may be NULL. They run from the event loop, or from a call into the session. */
struct session_hooks {
	void *context;

	/* Comes before its samples, and may add to its labels. It lives until process_ended. */
	void (*process_started)(void *context, struct process *process);
	void (*process_ended)(void *context, struct process *process);
	void (*sample)(void *context, const struct sample *sample);
	void (*event)(void *context, const struct thread_event *event);

	/* The command, or every process asked for, has exited. */
	void (*finished)(void *context);
};

/* Starts sampling, and the command if there is one. The work is done as `loop` runs. */
struct session *session_open(const struct session_options *options,
			     const struct session_hooks *hooks, struct event_base *loop,
			     struct error *error);

/* Starts sampling, if the session was opened paused. */
int session_resume(struct session *session, struct error *error);

/* Hands over all that has been sampled so far. */
void session_drain(struct session *session);

/* The same, with the time so far of threads that are still blocked: for the close of a window. */
void session_flush(struct session *session);

/* Goes on with other frames. If that fails, it goes on as it was. */
int session_set_native(struct session *session, const struct native_options *options,
		       struct error *error);

/* Stops sampling, and drains. */
void session_stop(struct session *session);

/* The time that its samples and events lie in. It ends at UINT64_MAX until the session is stopped.
 */
struct session_span {
	uint64_t start_ns, end_ns;
};

struct session_span session_span(const struct session *session);

void session_tally(const struct session *session, struct tally *tally);
void session_event_totals(const struct session *session, struct event_totals *totals);

/* For what works beside a session, as a snapshot does. */
struct session_parts {
	struct kernel *kernel;
	struct tracker *tracker;
	struct resolver *resolver;
};

struct session_parts session_parts(const struct session *session);

/* Passes a signal that was meant for it on to the command. False if none is running. */
bool session_signal_command(struct session *session, int signal);

/*
 * Ends every process that the hooks know, waits for the command if there is one, and returns the
 * status for pybpf to exit with: the command's, or else 0.
 */
int session_close(struct session *session);
