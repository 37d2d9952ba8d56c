/* pybpf requests: which requests and jobs are slow, and where did each one's time go? */
#include "print/requests.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/user.h"
#include "bpf/abi.h"
#include "cmd/command.h"
#include "cmd/event_stream.h"
#include "cmd/options.h"
#include "print/pause.h"

#define DEFAULT_THRESHOLD_NS (100 * NS_PER_MS)
#define DEATH_FRAMES 8
#define DEFAULT_ROWS 30

/* The samples within a slow request explain it. More would cost the target more. */
#define SAMPLES_PER_REQUEST 20

#define OPTION_FUNCTION EVENT_OPTIONS_END

struct request_log {
	struct event_options options;
	char *functions[REQUEST_ENTRIES];

	struct run run;
	struct event_stream stream;
	struct request_totals totals;
	struct request_style style;
	uint64_t slow;
};

static void add_function(struct argp_state *state, struct request_log *log, char *name)
{
	struct request_options *options = &log->options.session.requests;

	if (!*name || strpbrk(name, " \t\n()/"))
		argp_error(state, "--function takes a qualified name, as in Worker.handle or "
				  "shop.jobs:Worker.handle");
	else if (options->function_count == REQUEST_ENTRIES)
		argp_error(
			state,
			"at most %d functions can be timed at once: each takes two of a "
			"thread's four watchpoints\nName a function that calls them, or time two at a time.",
			REQUEST_ENTRIES);
	else
		options->functions[options->function_count++] = name;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct request_log *log = state->input;

	if (key != OPTION_FUNCTION)
		return event_options_parse(&log->options, key, arg, state);
	add_function(state, log, arg);
	return 0;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "function", OPTION_FUNCTION, "NAME",
			  .doc = "Make each call of this function a request: Worker.handle, or "
				 "shop.jobs:Worker.handle. At most two" },
			{ "threshold", OPTION_THRESHOLD, "TIME",
			  .doc = "The shortest request to report; the default is 100ms" },
			{ "duration", 'd', "TIME", .doc = "Stop after this long: 90, 1.5s, 10m" },
			{ "json", 'j', .doc = "Write JSON, to stdout or -o FILE" },
			{ "rows", OPTION_ROWS, "N",
			  .doc = "How many names to rank; 30 by default, 0 for all" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID\n-- CMD [ARG...]",
	.doc = "Counts and times every request of a WSGI or ASGI application, aiohttp or Tornado, "
	       "and every job of Celery or RQ. It prints each slow one with where its time went, and "
	       "ends with a table by name.\vWith -o page.html or -f perfetto it also writes a "
	       "profile of wall time that has the slow requests on its timeline.",
	.children = event_options_children,
};

static void on_sample(void *context, const struct sample *sample)
{
	struct request_log *log = context;

	/* A server's threads spend most of their time waiting for a request. */
	if (log->stream.profile &&
	    (sample->request || !sample->wait || labels_find(sample->labels, LABEL_REQUEST)))
		profile_add(log->stream.profile, sample);
}

static void print_death(struct request_log *log, const struct thread_event *death)
{
	struct pause_style style = { log->style.colour, DEATH_FRAMES, log->style.wall_offset_ns };

	if (!log->stream.out) {
		run_note_death(&log->run, death);
		return;
	}
	(log->options.json ? pause_print_json : pause_print)(log->stream.out, death, &style);
	fflush(log->stream.out);
}

static void on_request(void *context, const struct thread_event *event)
{
	struct request_log *log = context;
	bool slow = event->duration_ns >= log->options.session.threshold_ns;

	if (event->kind == EVENT_DEATH)
		print_death(log, event);
	if (event->kind != EVENT_REQUEST)
		return;
	request_totals_add(&log->totals, event, slow);
	log->slow += slow;
	if (slow && log->stream.profile)
		profile_add_event(log->stream.profile, event);
	if (!slow || !log->stream.out || log->stream.write_errno)
		return;
	if (log->options.json)
		request_print_json(log->stream.out, event, &log->style);
	else if (event_stream_may_print(&log->stream, event))
		request_print(log->stream.out, event, &log->style);
	event_stream_flush(&log->stream, &log->run);
}

static void on_finished(void *context)
{
	run_break(&((struct request_log *)context)->run);
}

static int open_outputs(struct request_log *log, struct error *error)
{
	int err = event_stream_open(&log->stream, &log->options, error);

	if (log->stream.profile) {
		log->options.session.mode = MODE_WALL;
		log->options.session.requests.names = true;
	}
	return err;
}

/* Returns whether what was asked for could not be timed anywhere. */
static bool explain(const struct request_log *log, size_t names)
{
	bool functions = log->options.session.requests.function_count;
	struct event_totals totals;

	session_event_totals(log->run.session, &totals);
	if (totals.servers_refused && !totals.servers)
		log_info("no request of the target could be timed");
	else if (!names && !functions)
		log_info(
			"no request was seen: %s\nIf its work is the calls of one function, name that "
			"with --function.",
			totals.servers
				? "none started while the application was watched"
				: "no WSGI or ASGI application, aiohttp, Tornado, Celery or RQ was found");
	else if (!names && totals.servers)
		log_info("no call started while the function was watched");
	else if (names && !log->slow && !log->options.json)
		log_info("no request that started during the run took %s or more",
			 duration_text(log->options.session.threshold_ns));
	if (log->stream.unprinted)
		log_info("%" PRIu64
			 " slow requests came too fast to be printed, and are in the table",
			 log->stream.unprinted);
	if (totals.requests_left_out)
		log_info("up to %" PRIu64 " requests were left out, as too many came at once",
			 totals.requests_left_out);
	return (functions || totals.servers_refused) && !totals.servers;
}

static int summarise(struct request_log *log)
{
	request_total_list ranked = request_totals_rank(&log->totals);
	struct request_style style = log->style;
	FILE *out = log->stream.out ?: stderr;
	size_t names = ranked.count;

	style.colour = stream_takes_colour(out);
	if (log->options.json) {
		request_totals_print_json(out, &ranked, &style);
	} else if (names) {
		fputs(log->slow && log->stream.out ? "\n" : "", out);
		request_totals_print(out, &ranked, log->options.rows, &style);
	}
	if (fflush(out))
		log->stream.write_errno = log->stream.write_errno ?: errno;
	vec_release(&ranked);
	return explain(log, names) ? EXIT_FAILED : 0;
}

static int observe(struct request_log *log)
{
	const struct session_hooks hooks = {
		.context = log,
		.sample = on_sample,
		.event = on_request,
		.finished = on_finished,
	};
	struct error error;
	int failed, status;

	if (event_stream_begin(&log->stream, &log->run, &log->options.session, &hooks, &error))
		return error_report(&error);
	if (isatty(STDERR_FILENO))
		log_info("watching for requests of %s or more; Ctrl-C to finish",
			 duration_text(log->options.session.threshold_ns));
	run_until_done(&log->run, log->options.duration_ns);
	failed = summarise(log);
	failed = event_stream_finish(&log->stream, &log->run, &log->options) ?: failed;
	status = run_close(&log->run);
	return failed ?: status;
}

static int run(int argc, char **argv)
{
	struct request_log log = {
		.options.session = {
			.event_kinds = 1 << EVENT_REQUEST,
			.threshold_ns = DEFAULT_THRESHOLD_NS,
			.async = true,
			.deaths = true,
			.requests.functions = log.functions,
		},
		.options.rows = DEFAULT_ROWS,
		.options.noun = "request",
		.options.samples = SAMPLES_PER_REQUEST,
		.style.wall_offset_ns = clock_wall() - clock_now(),
	};
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &log);
	log.style.period_ns = NS_PER_S / log.options.session.rate;
	if (open_outputs(&log, &error)) {
		status = error_report(&error);
	} else {
		log.style.colour = stream_takes_colour(log.stream.out);
		status = observe(&log);
	}
	event_stream_close(&log.stream);
	output_close(&log.options.output);
	request_totals_release(&log.totals);
	vec_release(&log.options.session.targets.pids);
	return status;
}

const struct command command_requests = {
	.name = "requests",
	.summary = "Which requests and jobs are slow, and where did each one's time go?",
	.argp = &argp,
	.run = run,
};
