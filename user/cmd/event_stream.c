#include "cmd/event_stream.h"

#include <string.h>

#include "base/clock.h"
#include "base/user.h"

#define PRINTED_PER_SECOND 50

/* A log is made as any output is, for its owner's sake, and then written in place. */
int event_stream_open(struct event_stream *stream, struct event_options *options,
		      struct error *error)
{
	struct output *output = &options->output;
	bool to_file = output->path && strcmp(output->path, "-") != 0;
	int err;

	stream->out = options->json && to_file ? NULL : stdout;
	if (options->json && to_file)
		return (stream->file = file_create(output->path, error)) ? 0 : -EIO;
	if (options->json || !(output->format || to_file))
		return 0;
	err = output_open(output, error);
	if (err)
		return err;
	if (!strcmp(output->path, "-"))
		stream->out = NULL;
	stream->profile = profile_new(&(struct profile_options){ .timeline = true });
	return 0;
}

void event_stream_close(struct event_stream *stream)
{
	if (stream->out && stream->out != stdout)
		fclose(stream->out);
	file_discard(stream->file);
	profile_free(stream->profile);
}

int event_stream_begin(struct event_stream *stream, struct run *run,
		       const struct session_options *options, const struct session_hooks *hooks,
		       struct error *error)
{
	int err = run_open(run, options, hooks, error);

	if (err || !stream->file)
		return err;
	stream->out = file_begin_log(stream->file, error);
	stream->file = NULL;
	if (!stream->out)
		run_close(run);
	return stream->out ? 0 : -EIO;
}

bool event_stream_may_print(struct event_stream *stream, const struct thread_event *event)
{
	uint64_t second = (event->time_ns + event->duration_ns) / NS_PER_S;

	if (second > stream->second) {
		stream->second = second;
		stream->printed = 0;
	}
	stream->unprinted += stream->printed >= PRINTED_PER_SECOND;
	return stream->printed++ < PRINTED_PER_SECOND;
}

void event_stream_flush(struct event_stream *stream, struct run *run)
{
	if (fflush(stream->out)) {
		stream->write_errno = errno;
		run_break(run);
	}
}

int event_stream_finish(struct event_stream *stream, const struct run *run,
			struct event_options *options)
{
	struct error error;
	int status = 0;

	if (stream->profile) {
		run_describe(run, &options->session, profile_info(stream->profile));
		if (output_write(&options->output, stream->profile, &error))
			status = error_report(&error);
	}
	/* A reader that has seen enough, as `head` soon has, is no failure. */
	if (!stream->write_errno || stream->write_errno == EPIPE)
		return status;
	error_format(&error, "cannot write the %ss: %s\nMake room, or write elsewhere.",
		     options->noun, strerror(stream->write_errno));
	return error_report(&error);
}
