#include "cmd/pause_log.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/user.h"
#include "cmd/event_stream.h"
#include "cmd/options.h"

#define DEFAULT_ROWS 10
#define DEFAULT_FRAMES 4

/* The samples within a pause explain it, and time a collection. More would cost the target more. */
#define SAMPLES_PER_PAUSE 6

enum {
	OPTION_FRAMES = EVENT_OPTIONS_END,
	OPTION_SUMMARY,
};

struct pause_log {
	struct pause_log_settings *settings;
	struct run run;
	struct causes *causes;
	size_t processes, deaths;

	struct event_stream stream;
	struct pause_style style;
	bool serves;

	/* A wait's text, until it is clear that no stall will tell of it again. */
	char *held;
	struct thread_event held_wait;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct pause_log_settings *settings = state->input;
	error_t err = event_options_parse(&settings->events, key, arg, state);

	switch (key) {
	case ARGP_KEY_INIT:
		settings->events.noun = "pause";
		settings->events.samples = SAMPLES_PER_PAUSE;
		settings->events.rows = DEFAULT_ROWS;
		settings->frames = DEFAULT_FRAMES;
		return 0;
	case OPTION_FRAMES:
		settings->frames = options_count(state, "--frames", arg);
		return 0;
	case OPTION_SUMMARY:
		settings->summary_only = true;
		return 0;
	case ARGP_KEY_END:
		if (settings->events.json && settings->summary_only)
			argp_error(state,
				   "--json writes each pause, and --summary none: choose one");
		return 0;
	}
	return err;
}

const struct argp options_pause_log = {
	.options =
		(const struct argp_option[]){
			{ "duration", 'd', "TIME", .doc = "Stop after this long: 90, 1.5s, 10m" },
			{ "threshold", OPTION_THRESHOLD, "TIME",
			  .doc = "The shortest pause to report" },
			{ "json", 'j', .doc = "Write JSON, to stdout or -o FILE" },
			{ "summary", OPTION_SUMMARY,
			  .doc = "Print no single pause, only the ranking" },
			{ "frames", OPTION_FRAMES, "N",
			  .doc = "How many frames of a stack to print; the default is 4" },
			{ "rows", OPTION_ROWS, "N",
			  .doc = "How many causes to rank; 10 by default, 0 for all" },
			{ 0 },
		},
	.parser = parse_option,
	.children = event_options_children,
};

static void on_process(void *context, struct process *process)
{
	struct pause_log *log = context;

	log->processes += !process->problem;
	output_add_process(&log->settings->events.output, process);
}

static void on_sample(void *context, const struct sample *sample)
{
	struct pause_log *log = context;

	if (log->stream.profile)
		profile_add(log->stream.profile, sample);
}

static void print_held(void *context)
{
	struct pause_log *log = context;

	if (!log->held)
		return;
	fputs(log->held, log->stream.out);
	event_stream_flush(&log->stream, &log->run);
	free(log->held);
	log->held = NULL;
}

static bool hold_back(struct pause_log *log, const struct thread_event *pause)
{
	size_t size;
	FILE *text = pause->kind == EVENT_WAIT ? open_memstream(&log->held, &size) : NULL;

	if (!text)
		return false;
	pause_print(text, pause, &log->style);
	fclose(text);
	log->held_wait = *pause;
	return true;
}

static bool tells_of(const struct thread_event *stall, const struct thread_event *wait)
{
	return stall->kind == EVENT_STALL && stall->tid == wait->tid &&
	       stall->reason == wait->reason &&
	       stall->time_ns < wait->time_ns + wait->duration_ns &&
	       2 * wait->duration_ns >= stall->duration_ns;
}

/* A blocking call on a loop comes as a wait and then as a stall. Only the stall is printed, unless
 * the wait names a holder. */
static void print_pause(struct pause_log *log, const struct thread_event *pause)
{
	if (log->held && tells_of(pause, &log->held_wait)) {
		if (log->held_wait.holder.tid)
			return;
		free(log->held);
		log->held = NULL;
	}
	print_held(log);
	if ((pause->kind == EVENT_DEATH ||
	     (!log->settings->summary_only && event_stream_may_print(&log->stream, pause))) &&
	    !hold_back(log, pause))
		pause_print(log->stream.out, pause, &log->style);
}

static bool stack_matches(const struct stack *stack, const regex_t *regex)
{
	bool found = false;

	for (size_t at = 0; !found && at < stack->depth; at++) {
		char *text = frame_spell(stack->frames[at]);

		found = !regexec(regex, stack->frames[at]->name, 0, NULL, 0) ||
			!regexec(regex, text, 0, NULL, 0);
		free(text);
	}
	return found;
}

static bool is_ignored(const struct pause_log_settings *settings, const struct thread_event *pause)
{
	vec_for_each(&settings->ignored, regex)
		if (stack_matches(&pause->stack, regex) ||
		    stack_matches(&pause->holder.stack, regex) ||
		    (pause->peer && !regexec(regex, pause->peer, 0, NULL, 0)))
			return true;
	return false;
}

static void on_pause(void *context, const struct thread_event *pause)
{
	struct pause_log *log = context;

	log->serves |= pause->idle && pause->reason == WAIT_NETWORK && !pause->peer;
	if (pause->kind == EVENT_DEATH)
		log->deaths++;
	else if (is_ignored(log->settings, pause))
		return;
	else
		causes_add(log->causes, pause);
	if (pause->idle && !log->settings->with_idle)
		return;
	if (log->stream.profile)
		profile_add_event(log->stream.profile, pause);
	if (!log->stream.out || log->stream.write_errno)
		return;
	if (log->settings->events.json)
		pause_print_json(log->stream.out, pause, &log->style);
	else
		print_pause(log, pause);
	event_stream_flush(&log->stream, &log->run);
}

static void on_finished(void *context)
{
	run_break(&((struct pause_log *)context)->run);
}

static int open_outputs(struct pause_log *log, struct error *error)
{
	struct pause_log_settings *settings = log->settings;
	int err = event_stream_open(&log->stream, &settings->events, error);

	settings->events.session.numbered_tasks = !log->stream.profile;
	if (log->stream.profile)
		settings->events.session.mode = settings->profile_mode;
	return err;
}

static void summarise(struct pause_log *log)
{
	const struct pause_log_settings *settings = log->settings;
	FILE *out = log->stream.out && !settings->events.json ? log->stream.out : stderr;
	struct pause_style style = log->style;
	struct pause_summary summary = {
		.causes = log->causes,
		.run_ns = log->run.ended_ns - log->run.started_ns,
		.threshold_ns = settings->events.session.threshold_ns,
		.processes = log->processes,
		.deaths = log->deaths,
		.rows = settings->events.rows,
		.with_idle = settings->with_idle,
		.serves = log->serves,
	};

	session_event_totals(log->run.session, &summary.totals);
	style.colour = stream_takes_colour(out);
	if (log->processes)
		settings->summarise(out, &summary, &style);
	else
		log_info("no Python process ran during the recording");
	if (fflush(out))
		log->stream.write_errno = log->stream.write_errno ?: errno;
	if (log->stream.unprinted)
		log_info("%" PRIu64 " pauses came too fast to be printed, and are in the summary",
			 log->stream.unprinted);
	if (summary.totals.left_out)
		log_info("%" PRIu64
			 " pauses were left out, as too many came at once\nRaise --threshold.",
			 summary.totals.left_out);
	if (summary.totals.without_stack)
		log_info("%" PRIu64 " pauses were left out, as no stack could be read during them",
			 summary.totals.without_stack);
}

static int observe(struct pause_log *log)
{
	const struct session_hooks hooks = {
		.context = log,
		.process_started = on_process,
		.sample = on_sample,
		.event = on_pause,
		.finished = on_finished,
	};
	struct error error;
	int failed, status;

	if (event_stream_begin(&log->stream, &log->run, &log->settings->events.session, &hooks,
			       &error))
		return error_report(&error);
	if (isatty(STDERR_FILENO))
		log_info("watching for pauses of %s or more; Ctrl-C to finish",
			 duration_text(log->settings->events.session.threshold_ns));
	log->run.progress = print_held;
	run_until_done(&log->run, log->settings->events.duration_ns);
	print_held(log);
	summarise(log);
	failed = event_stream_finish(&log->stream, &log->run, &log->settings->events);
	status = run_close(&log->run);
	return failed ?: status;
}

int pause_log_run(struct pause_log_settings *settings)
{
	struct pause_log log = {
		.settings = settings,
		.causes = causes_new(settings->by_trigger),
		.style = { .frames = settings->frames,
			   .wall_offset_ns = clock_wall() - clock_now() },
	};
	struct error error;
	int status;

	if (open_outputs(&log, &error)) {
		status = error_report(&error);
	} else {
		log.style.colour = stream_takes_colour(log.stream.out);
		status = observe(&log);
	}
	event_stream_close(&log.stream);
	output_close(&settings->events.output);
	causes_free(log.causes);
	vec_for_each(&settings->ignored, regex)
		regfree(regex);
	vec_release(&settings->ignored);
	vec_release(&settings->events.session.targets.pids);
	return status;
}
