/* Where a command writes its events as they happen: stdout, a log of JSON lines, or nowhere. */
#pragma once

#include "cmd/event_options.h"
#include "cmd/run.h"

struct event_stream {
	FILE *out;		 /* NULL if the profile goes to stdout */
	struct file *file;	 /* which becomes `out` once the targets are known to be good */
	struct profile *profile; /* if a page or a trace is wanted */
	uint64_t second, printed, unprinted;
	int write_errno;
};

int event_stream_open(struct event_stream *stream, struct event_options *options,
		      struct error *error);
void event_stream_close(struct event_stream *stream);

/* Opens the run, and only then replaces an older log. Nothing is left open on a failure. */
int event_stream_begin(struct event_stream *stream, struct run *run,
		       const struct session_options *options, const struct session_hooks *hooks,
		       struct error *error);

/* False, and counted, for an event that comes faster than anybody reads. */
bool event_stream_may_print(struct event_stream *stream, const struct thread_event *event);

/* A failure ends the run. */
void event_stream_flush(struct event_stream *stream, struct run *run);

/* Writes the profile, and reports what could not be written. */
int event_stream_finish(struct event_stream *stream, const struct run *run,
			struct event_options *options);
