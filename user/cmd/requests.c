/* pybpf requests: which requests and jobs are slow, and where did each one's time go? */
#include "print/requests.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/user.h"
#include "bpf/abi.h"
#include "cmd/command.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "cmd/run.h"
#include "print/pause.h"

#define DEFAULT_THRESHOLD_NS (100 * NS_PER_MS)
#define DEATH_FRAMES 8
#define DEFAULT_ROWS 30
#define DRAIN_INTERVAL_NS (100 * NS_PER_MS)

/* The samples within a slow request explain it. More would cost the target more. */
#define SAMPLES_PER_REQUEST 20
#define RATE_MIN 99
#define RATE_MAX 999

/* Nobody reads faster. The table still counts the others. */
#define PRINTED_PER_SECOND 50

enum {
	OPTION_THRESHOLD = 0x2900,
	OPTION_FUNCTION,
	OPTION_ROWS,
};

struct request_log {
	struct session_options session;
	struct output output;
	char *functions[REQUEST_ENTRIES];
	uint64_t duration_ns;
	size_t rows;
	bool json;

	struct run run;
	struct file *file; /* the JSON log, until the run has begun */
	struct request_totals totals;
	struct profile *profile; /* if a page or a trace is wanted */
	FILE *out;		 /* NULL if the profile goes to stdout */
	struct request_style style;
	uint64_t slow, second, printed, unprinted;
	int write_errno;
};

static void add_function(struct argp_state *state, struct request_log *log, char *name)
{
	struct request_options *options = &log->session.requests;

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

static void complete_options(struct argp_state *state, struct request_log *log)
{
	struct session_options *session = &log->session;
	uint64_t rate = SAMPLES_PER_REQUEST * NS_PER_S / session->threshold_ns;

	options_require_target(state, &session->targets);
	if (log->output.path && text_ends_with(log->output.path, ".jsonl"))
		log->json = true;
	if (log->json && log->output.format)
		argp_error(state, "--json writes each request, and -f a profile: choose one");
	/* One less keeps it off the round rates that programs work at. */
	session->rate = session->rate ?: MIN(MAX(rate, RATE_MIN + 1) - 1, RATE_MAX);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct request_log *log = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &log->session.targets;
		state->child_inputs[1] = &log->session;
		state->child_inputs[2] = &log->output;
		return 0;
	case 'd':
		log->duration_ns = options_duration(state, "--duration", arg);
		return 0;
	case OPTION_THRESHOLD:
		log->session.threshold_ns = options_duration(state, "--threshold", arg);
		return 0;
	case OPTION_FUNCTION:
		add_function(state, log, arg);
		return 0;
	case OPTION_ROWS:
		log->rows = options_rows(state, arg);
		return 0;
	case 'j':
		log->json = true;
		return 0;
	case ARGP_KEY_END:
		complete_options(state, log);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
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
	.children =
		(const struct argp_child[]){
			{ .argp = &options_targets, .group = 1 },
			{ .argp = &options_sampling, .group = 2 },
			{ .argp = &options_output, .group = 3 },
			{ .argp = &options_common },
			{ 0 },
		},
};

static void on_sample(void *context, const struct sample *sample)
{
	struct request_log *log = context;

	/* A server's threads spend most of their time waiting for a request. */
	if (log->profile &&
	    (sample->request || !sample->wait || labels_find(sample->labels, LABEL_REQUEST)))
		profile_add(log->profile, sample);
}

static bool may_print(struct request_log *log, const struct thread_event *event)
{
	uint64_t second = (event->time_ns + event->duration_ns) / NS_PER_S;

	if (second > log->second) {
		log->second = second;
		log->printed = 0;
	}
	log->unprinted += log->printed >= PRINTED_PER_SECOND;
	return log->printed++ < PRINTED_PER_SECOND;
}

static void print_death(struct request_log *log, const struct thread_event *death)
{
	struct pause_style style = { log->style.colour, DEATH_FRAMES, log->style.wall_offset_ns };

	if (!log->out) {
		run_note_death(&log->run, death);
		return;
	}
	(log->json ? pause_print_json : pause_print)(log->out, death, &style);
	fflush(log->out);
}

static void on_request(void *context, const struct thread_event *event)
{
	struct request_log *log = context;
	bool slow = event->duration_ns >= log->session.threshold_ns;

	if (event->kind == EVENT_DEATH)
		print_death(log, event);
	if (event->kind != EVENT_REQUEST)
		return;
	request_totals_add(&log->totals, event, slow);
	log->slow += slow;
	if (slow && log->profile)
		profile_add_event(log->profile, event);
	if (!slow || !log->out || log->write_errno)
		return;
	if (log->json)
		request_print_json(log->out, event, &log->style);
	else if (may_print(log, event))
		request_print(log->out, event, &log->style);
	if (fflush(log->out)) {
		log->write_errno = errno;
		run_break(&log->run);
	}
}

static void on_finished(void *context)
{
	run_break(&((struct request_log *)context)->run);
}

/* It is made as any output is, for its owner's sake, and then written in place. */
static int open_outputs(struct request_log *log, struct error *error)
{
	struct output *output = &log->output;
	bool to_file = output->path && strcmp(output->path, "-") != 0;
	int err;

	log->out = stdout;
	if (log->json && to_file)
		return (log->file = file_create(output->path, error)) ? 0 : -EIO;
	if (log->json)
		return 0;
	if (!output->format && !to_file)
		return 0;
	err = output_open(output, error);
	if (err)
		return err;
	if (!strcmp(output->path, "-"))
		log->out = NULL;
	log->session.mode = MODE_WALL;
	log->session.requests.names = true;
	log->profile = profile_new(&(struct profile_options){ .timeline = true });
	return 0;
}

/* Returns whether what was asked for could not be timed anywhere. */
static bool explain(const struct request_log *log, size_t names)
{
	bool functions = log->session.requests.function_count;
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
	else if (names && !log->slow && !log->json)
		log_info("no request that started during the run took %s or more",
			 duration_text(log->session.threshold_ns));
	if (log->unprinted)
		log_info("%" PRIu64
			 " slow requests came too fast to be printed, and are in the table",
			 log->unprinted);
	if (totals.requests_left_out)
		log_info("up to %" PRIu64 " requests were left out, as too many came at once",
			 totals.requests_left_out);
	return (functions || totals.servers_refused) && !totals.servers;
}

static int summarise(struct request_log *log)
{
	request_total_list ranked = request_totals_rank(&log->totals);
	struct request_style style = log->style;
	FILE *out = log->out ?: stderr;
	size_t names = ranked.count;

	style.colour = stream_takes_colour(out);
	if (log->json) {
		request_totals_print_json(out, &ranked, &style);
	} else if (names) {
		fputs(log->slow && log->out ? "\n" : "", out);
		request_totals_print(out, &ranked, log->rows, &style);
	}
	if (fflush(out))
		log->write_errno = log->write_errno ?: errno;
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

	if (run_open(&log->run, &log->session, &hooks, &error))
		return error_report(&error);
	if (log->file) {
		log->out = file_begin_log(log->file, &error);
		log->file = NULL;
		if (!log->out) {
			failed = error_report(&error);
			run_close(&log->run);
			return failed;
		}
	}
	if (isatty(STDERR_FILENO))
		log_info("watching for requests of %s or more; Ctrl-C to finish",
			 duration_text(log->session.threshold_ns));
	run_until_done(&log->run, log->duration_ns);
	failed = summarise(log);
	if (log->profile) {
		run_describe(&log->run, &log->session, profile_info(log->profile));
		if (output_write(&log->output, log->profile, &error))
			failed = error_report(&error);
	}

	/* A reader that has seen enough, as `head` soon has, is no failure. */
	if (log->write_errno && log->write_errno != EPIPE) {
		error_format(&error,
			     "cannot write the requests: %s\nMake room, or write elsewhere.",
			     strerror(log->write_errno));
		failed = error_report(&error);
	}
	status = run_close(&log->run);
	return failed ?: status;
}

static int run(int argc, char **argv)
{
	struct request_log log = {
		.session = {
			.event_kinds = 1 << EVENT_REQUEST,
			.threshold_ns = DEFAULT_THRESHOLD_NS,
			.drain_interval_ns = DRAIN_INTERVAL_NS,
			.async = true,
			.deaths = true,
			.requests.functions = log.functions,
		},
		.rows = DEFAULT_ROWS,
		.style.wall_offset_ns = clock_wall() - clock_now(),
	};
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &log);
	log.style.period_ns = NS_PER_S / log.session.rate;
	if (open_outputs(&log, &error)) {
		status = error_report(&error);
	} else {
		log.style.colour = stream_takes_colour(log.out);
		status = observe(&log);
	}
	if (log.out && log.out != stdout)
		fclose(log.out);
	file_discard(log.file);
	output_close(&log.output);
	profile_free(log.profile);
	request_totals_release(&log.totals);
	vec_release(&log.session.targets.pids);
	return status;
}

const struct command command_requests = {
	.name = "requests",
	.summary = "Which requests and jobs are slow, and where did each one's time go?",
	.argp = &argp,
	.run = run,
};
