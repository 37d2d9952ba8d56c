/* pybpf record: where did the time go? */
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cmd/command.h"
#include "cmd/mode.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "cmd/run.h"

#define DEFAULT_RATE 499

struct recording {
	struct session_options options;
	struct output output;
	uint64_t duration_ns;

	struct run run;
	struct profile *profile;
	size_t processes;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct recording *recording = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &recording->options.targets;
		state->child_inputs[1] = &recording->options;
		state->child_inputs[2] = &recording->output;
		state->child_inputs[3] = &recording->options;
		state->child_inputs[4] = &recording->output.options;
		return 0;
	case 'd':
		recording->duration_ns = options_duration(state, "--duration", arg);
		return 0;
	case ARGP_KEY_END:
		options_require_target(state, &recording->options.targets);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "duration", 'd', "TIME", .doc = "Stop after this long: 90, 1.5s, 10m" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID\n-- CMD [ARG...]",
	.doc = "Samples Python stacks, 499 times a second unless -r says otherwise, and writes a "
	       "profile. Ctrl-C, or the target's exit, ends the recording and still writes it.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_targets, .group = 1 },
			{ .argp = &options_sampling, .group = 2 },
			{ .argp = &options_output, .group = 4 },
			{ .argp = &options_mode, .group = 3 },
			{ .argp = &options_table, .group = 5 },
			{ .argp = &options_common },
			{ 0 },
		},
};

static void on_process(void *context, struct process *process)
{
	struct recording *recording = context;

	recording->processes += !process->problem;
	output_add_process(&recording->output, process);
}

static void on_sample(void *context, const struct sample *sample)
{
	struct recording *recording = context;

	profile_add(recording->profile, sample);
}

static void on_death(void *context, const struct thread_event *death)
{
	run_note_death(&((struct recording *)context)->run, death);
}

static void on_finished(void *context)
{
	struct recording *recording = context;

	run_break(&recording->run);
}

/* The cursor goes back to the start, so that whatever the command prints covers the line. */
static void show_progress(void *context)
{
	const struct recording *recording = context;

	fprintf(stderr, "\033[Kpybpf: %s, %" PRIu64 " samples of %zu process%s; Ctrl-C to finish\r",
		duration_text(clock_now() - recording->run.started_ns),
		profile_total(recording->profile), recording->processes,
		recording->processes == 1 ? "" : "es");
}

static int record(struct recording *recording)
{
	struct session_hooks hooks = {
		.context = recording,
		.process_started = on_process,
		.sample = on_sample,
		.event = on_death,
		.finished = on_finished,
	};
	struct error error;
	int failed, status;

	if (run_open(&recording->run, &recording->options, &hooks, &error))
		return error_report(&error);
	if (isatty(STDERR_FILENO))
		recording->run.progress = show_progress;
	run_until_done(&recording->run, recording->duration_ns);
	if (recording->run.progress)
		fputs("\033[K", stderr);

	run_describe(&recording->run, &recording->options, profile_info(recording->profile));
	failed = output_write(&recording->output, recording->profile, &error) ? error_report(&error)
									      : 0;
	if (!recording->processes && !failed)
		log_info("no Python process ran during the recording");
	status = run_close(&recording->run);
	return failed ?: status;
}

static int run(int argc, char **argv)
{
	struct recording recording = {
		.options = { .rate = DEFAULT_RATE, .deaths = true, .deaths_later = true }
	};
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &recording);
	if (output_open(&recording.output, &error)) {
		status = error_report(&error);
	} else {
		recording.profile = profile_new(
			&(struct profile_options){ .timeline = recording.output.format->timeline });
		status = record(&recording);
		profile_free(recording.profile);
	}
	output_close(&recording.output);
	vec_release(&recording.options.targets.pids);
	return status;
}

const struct command command_record = {
	.name = "record",
	.summary = "Where did the time go? Writes a profile",
	.argp = &argp,
	.run = run,
};
