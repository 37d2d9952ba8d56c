/* pybpf gc: what does the garbage collector cost, and who sets it off? */
#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cmd/command.h"
#include "cmd/options.h"
#include "cmd/pause_log.h"
#include "cmd/run.h"
#include "discover/tracker.h"
#include "print/gc_stats.h"

#define DEFAULT_THRESHOLD_NS NS_PER_MS

/* No collection depends on samples: they are for the page, and to notice a new libpython. */
#define DEFAULT_RATE 99

enum {
	OPTION_STATS = 0x2000,
	OPTION_ALL_INTERPRETERS,
	OPTION_COUNT,
	OPTION_INTERVAL,
};

struct gc {
	struct pause_log_settings log;
	bool stats, all_interpreters;
	uint64_t count, interval_ns; /* of readings */

	struct run run;
	struct event *timer;
	FILE *out;
	uint64_t readings;
	bool failed;
};

static void check_options(struct argp_state *state, const struct gc *gc)
{
	if (!gc->stats && (gc->count || gc->interval_ns))
		argp_error(state, "--count and --interval are for --stats");
	if (gc->stats && gc->log.events.session.targets.command)
		argp_error(state, "--stats reads a process that is running: give -p PID");
	if (gc->stats && gc->log.events.output.format)
		argp_error(state, "--stats writes a table or --json, and takes no -f");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct gc *gc = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &gc->log;
		return 0;
	case OPTION_STATS:
		gc->stats = true;
		return 0;
	case OPTION_ALL_INTERPRETERS:
		gc->all_interpreters = true;
		return 0;
	case OPTION_COUNT:
		gc->count = options_count(state, "--count", arg);
		return 0;
	case OPTION_INTERVAL:
		gc->interval_ns = options_duration(state, "--interval", arg);
		return 0;
	case ARGP_KEY_END:
		check_options(state, gc);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ .doc = "The runtime's own statistics:", .group = 4 },
			{ "stats", OPTION_STATS, .doc = "Print them, and do not watch" },
			{ "all-interpreters", OPTION_ALL_INTERPRETERS,
			  .doc = "Not only those of the main interpreter" },
			{ "count", OPTION_COUNT, "N", .doc = "Read them this many times" },
			{ "interval", OPTION_INTERVAL, "TIME",
			  .doc = "Read them again this often" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID\n-- CMD [ARG...]\n--stats -p PID",
	.doc = "Reports each garbage collection of 1ms or more with the stack that set it off, and "
	       "ends with their share of the time, percentiles and the worst triggers.\vWith -o "
	       "page.html or -f perfetto it also writes a CPU profile that has the collections on "
	       "its timeline.",
	.children = (const struct argp_child[]){ { .argp = &options_pause_log }, { 0 } },
};

static int by_pid(const void *one, const void *other)
{
	return (*(const struct instance **)one)->process.pid -
	       (*(const struct instance **)other)->process.pid;
}

/* `array` is NULL for a table. */
static void read_process(struct gc *gc, const struct instance *instance, json_t *array)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	const struct process *process = &instance->process;
	gc_record_list records = { 0 };
	struct error error;
	int err = ops->gc_stats ? ops->gc_stats(instance, gc->all_interpreters, &records, &error)
				: error_set(&error, -ENOTSUP, "%s keeps none that pybpf can read",
					    process->runtime);

	if (!err && array)
		gc_stats_json(array, process, &records);
	else if (!err)
		gc_stats_print(gc->out, process, &records);

	/* A process may well exit between two readings. */
	if (err && !(gc->readings && (err == -ENOENT || err == -ESRCH))) {
		log_info("cannot read the collector's statistics of process %d: %s", process->pid,
			 error.text);
		gc->failed = true;
	}
	vec_release(&records);
}

static void read_all(struct gc *gc)
{
	VEC(const struct instance *) instances = { 0 };
	json_t *array = gc->log.events.json ? json_array() : NULL;
	const struct instance *instance;

	table_for_each(tracker_instances(session_parts(gc->run.session).tracker), instance)
		if (!instance->process.problem)
			vec_push(&instances, instance);
	vec_sort(&instances, by_pid);
	vec_for_each(&instances, each)
		read_process(gc, *each, array);
	if (array && (json_array_size(array) || !gc->failed)) {
		json_dumpf(array, gc->out, JSON_COMPACT);
		fputc('\n', gc->out);
	}
	json_decref(array);
	vec_release(&instances);
}

static void on_timer(int fd, short what, void *context)
{
	struct gc *gc = context;
	struct timeval interval = duration_to_timeval(gc->interval_ns);

	read_all(gc);
	if (++gc->readings == gc->count || gc->failed || fflush(gc->out))
		run_break(&gc->run);
	else
		evtimer_add(gc->timer, &interval);
}

static void on_finished(void *context)
{
	run_break(&((struct gc *)context)->run);
}

static int print_stats(struct gc *gc)
{
	const struct session_hooks hooks = { .context = gc, .finished = on_finished };
	struct session_options options = { .targets = gc->log.events.session.targets, .rate = 1 };
	struct error error;
	struct file *file = file_create(gc->log.events.output.path ?: "-", &error);

	if (!file || run_open(&gc->run, &options, &hooks, &error)) {
		file_discard(file);
		return error_report(&error);
	}
	gc->out = file_stream(file);
	gc->count = gc->count ?: !gc->interval_ns;
	gc->timer = evtimer_new(gc->run.loop, on_timer, gc);
	evtimer_add(gc->timer, &(struct timeval){ 0 });
	run_until_done(&gc->run, gc->log.events.duration_ns);
	event_free(gc->timer);
	session_close(gc->run.session);
	event_base_free(gc->run.loop);
	return file_commit(file, &error) ? error_report(&error) : gc->failed;
}

static int run(int argc, char **argv)
{
	struct gc gc = {
		.log = {
			.events.session = {
				.rate = DEFAULT_RATE,
				.event_kinds = 1 << EVENT_GC,
				.threshold_ns = DEFAULT_THRESHOLD_NS,
			},
			.profile_mode = MODE_CPU,
			.by_trigger = true,
			.summarise = summary_print_gc,
		},
	};
	int status;

	options_parse(&argp, argc, argv, &gc);
	if (!gc.stats)
		return pause_log_run(&gc.log);
	status = print_stats(&gc);
	vec_release(&gc.log.events.session.targets.pids);
	return status;
}

const struct command command_gc = {
	.name = "gc",
	.summary = "What does the garbage collector cost, and who sets it off?",
	.argp = &argp,
	.run = run,
};
