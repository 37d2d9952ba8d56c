/* pybpf heap: what holds this process's memory, and which line adds to it? */
#include "heap/heap.h"

#include <signal.h>

#include "base/log.h"
#include "cmd/command.h"
#include "cmd/heap_adders.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "discover/instance.h"
#include "print/heap.h"
#include "print/stack.h"

#define ROWS_DEFAULT 15
#define MEGABYTE 1000000
#define EXIT_CHECK_INTERVAL_NS (100 * NS_PER_MS)

enum {
	OPTION_ROWS = 0x100,
	OPTION_MAX_MEMORY,
};

struct subject {
	struct instance *instance;
	struct heap *heap;	   /* NULL once it has been walked for the last time */
	struct heap_report report; /* of the last walk that was whole */
};

struct inquiry {
	struct targets targets;
	uint64_t duration_ns, budget;
	size_t rows;
	bool json;
	struct output output;

	struct profile *profile; /* NULL where tables are wanted */
	struct discovery *discovery;
	VEC(struct subject) subjects;
	size_t failures, forbidden;
};

static bool wants_profile(const struct inquiry *inquiry)
{
	return inquiry->output.format || (inquiry->output.path && !inquiry->json);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct inquiry *inquiry = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &inquiry->targets;
		state->child_inputs[1] = &inquiry->output;
		return 0;
	case 'd':
		inquiry->duration_ns = options_duration(state, "-d", arg);
		return 0;
	case 'j':
		inquiry->json = true;
		return 0;
	case OPTION_ROWS:
		inquiry->rows = options_rows(state, arg);
		return 0;
	case OPTION_MAX_MEMORY:
		inquiry->budget = options_count(state, "--max-memory", arg) * MEGABYTE;
		return 0;
	case ARGP_KEY_END:
		if (inquiry->targets.command)
			argp_error(state, "a command has no heap yet: start it, then give -p PID");
		if (inquiry->json && inquiry->output.format)
			argp_error(state, "choose one of --json and -f");
		options_require_target(state, &inquiry->targets);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "duration", 'd', "TIME",
			  .doc = "Rank by growth over this long, and find the lines that add" },
			{ "rows", OPTION_ROWS, "N",
			  .doc = "How many holders and types; 0 for all. The default is 15, or with --json all" },
			{ "json", 'j', .doc = "Print an array of processes" },
			{ "max-memory", OPTION_MAX_MEMORY, "MB",
			  .doc = "Stop a walk that would take more than this (a quarter of the process's, and at least 250)" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID",
	.doc = "Walks the objects of a running CPython, and shows which containers hold its memory and "
	       "where the rest of it is. The process is not stopped, and none of its values is shown.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_running_targets, .group = 1 },
			{ .argp = &options_output_file, .group = 2 },
			{ .argp = &options_common },
			{ 0 },
		},
};

static void report_failure(struct inquiry *inquiry, const struct error *error)
{
	error_report(error);
	inquiry->failures++;
}

struct profile_filler {
	struct profile *profile;
	struct process *process;
};

static void add_path(void *context, const struct stack *path, uint64_t bytes)
{
	const struct profile_filler *filler = context;

	profile_add(filler->profile, &(struct sample){
					     .count = bytes,
					     .stack = *path,
					     .labels = &filler->process->labels,
					     .process = filler->process,
					     .measure = &profile_about(filler->profile)->measure,
				     });
}

static void walk_subject(struct inquiry *inquiry, struct subject *subject, bool is_last)
{
	struct error error;
	int err = heap_walk(subject->heap, &error);

	if (!err) {
		heap_report_release(&subject->report);
		heap_report(subject->heap, &subject->report);
	} else if (subject->report.process) {
		vec_push(&subject->report.gaps,
			 xstrdup("it ended early, and this is the last walk before that"));
	} else {
		report_failure(inquiry, &error);
	}
	if (!err && is_last && inquiry->profile)
		heap_stacks(
			subject->heap, add_path,
			&(struct profile_filler){ inquiry->profile, &subject->instance->process });
	if (err || is_last) {
		heap_close(subject->heap);
		subject->heap = NULL;
	}
}

static void add_subject(struct inquiry *inquiry, int pid)
{
	struct subject subject = { 0 };
	struct finding finding;
	struct error error;
	int err = discovery_inspect(inquiry->discovery, pid, &finding);

	if (err == -EACCES || err == -EPERM) {
		error_format(&error, "not permitted to look into pid %d\n" HEAP_PERMISSION_ADVICE,
			     pid);
		if (pids_include(&inquiry->targets.pids, pid))
			report_failure(inquiry, &error);
		else
			inquiry->forbidden++;
	}
	if (err)
		return;
	subject.instance = instance_from_finding(pid, &finding);
	subject.heap = heap_open(subject.instance, inquiry->budget, &error);
	if (subject.heap)
		walk_subject(inquiry, &subject, !inquiry->duration_ns);
	else
		report_failure(inquiry, &error);
	vec_push(&inquiry->subjects, subject);
}

static int walk_first(struct inquiry *inquiry, struct error *error)
{
	struct targets *targets = &inquiry->targets;
	pid_list pids = { 0 };
	int err = targets_check_pids(targets, error) ?: targets_list_once(targets, &pids, error);

	if (err)
		return err;
	pids_sort(&pids);
	vec_for_each(&pids, pid)
		add_subject(inquiry, *pid);
	vec_release(&pids);
	if (inquiry->forbidden)
		log_info("not permitted to look into %zu process%s\n" HEAP_PERMISSION_ADVICE,
			 inquiry->forbidden, inquiry->forbidden == 1 ? "" : "es");
	if (inquiry->subjects.count || inquiry->failures)
		return 0;
	if (targets->pids.count)
		return targets_error(targets, error);
	return error_set(error, -ENOENT,
			 "no Python process is running there\n`pybpf ps` lists those that are.");
}

static bool any_is_alive(const struct inquiry *inquiry)
{
	vec_for_each(&inquiry->subjects, subject)
		if (subject->heap && heap_is_alive(subject->heap))
			return true;
	return false;
}

static void walk_again(struct inquiry *inquiry, bool is_last)
{
	vec_for_each(&inquiry->subjects, subject)
		if (subject->heap)
			walk_subject(inquiry, subject, is_last);
}

static sigset_t interrupts(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	return set;
}

/* Returns false if the user cut the wait short. It also ends when every process has. */
static bool wait_until(const struct inquiry *inquiry, uint64_t deadline_ns)
{
	sigset_t signals = interrupts();

	for (uint64_t now; (now = clock_now()) < deadline_ns && any_is_alive(inquiry);) {
		struct timespec step = { .tv_nsec =
						 MIN(deadline_ns - now, EXIT_CHECK_INTERVAL_NS) };

		if (sigtimedwait(&signals, NULL, &step) >= 0)
			return false;
	}
	return true;
}

/*
 * A walk in the middle tells steady growth from a single step, and shows which containers to watch
 * for the rest of the period. Ctrl-C ends the period, and a second one the last walk.
 */
static void follow_growth(struct inquiry *inquiry)
{
	uint64_t half_ns = inquiry->duration_ns / 2;
	struct adders *adders = adders_new();
	sigset_t signals = interrupts(), before;

	sigprocmask(SIG_BLOCK, &signals, &before);
	log_info("walked once; following the growth for %s", duration_text(inquiry->duration_ns));
	if (wait_until(inquiry, clock_now() + half_ns)) {
		uint64_t deadline_ns;

		walk_again(inquiry, false);
		deadline_ns = clock_now() + half_ns;
		vec_for_each(&inquiry->subjects, subject)
			if (!inquiry->profile && subject->heap && heap_is_alive(subject->heap))
				adders_choose(adders, &subject->report);
		if (adders_watch(adders, MAX(half_ns, 1)))
			wait_until(inquiry, deadline_ns);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	walk_again(inquiry, true);
	vec_for_each(&inquiry->subjects, subject)
		adders_name(adders, &subject->report);
	adders_free(adders);
}

static void begin_profile(struct inquiry *inquiry)
{
	struct profile_info *info;

	inquiry->profile = profile_new(NULL);
	info = profile_info(inquiry->profile);
	info->measure = measure_of_type(inquiry->duration_ns ? "heap_growth" : "heap", "bytes");
	info->start_ns = clock_now();
	info->start_wall_ns = clock_wall();
	info->title = targets_describe(&inquiry->targets);
	inquiry->output.options.rows = inquiry->rows;
}

static int write_profile(struct inquiry *inquiry, struct error *error)
{
	struct profile_info *info = profile_info(inquiry->profile);

	info->duration_ns = clock_now() - info->start_ns;
	vec_for_each(&inquiry->subjects, subject)
		vec_for_each(&subject->report.gaps, gap)
			log_info("the heap of pid %d is partial: %s",
				 subject->instance->process.pid, *gap);
	return output_write(&inquiry->output, inquiry->profile, error);
}

static int write_tables(struct inquiry *inquiry, struct error *error)
{
	FILE *out = file_stream(inquiry->output.file);
	json_t *array = json_array();
	size_t written = 0;

	vec_for_each(&inquiry->subjects, subject) {
		if (!subject->report.process)
			continue;
		if (inquiry->json) {
			json_array_append_new(
				array, heap_json(&subject->report, inquiry->rows ?: SIZE_MAX));
			continue;
		}
		fputs(written++ ? "\n\n" : "", out);
		heap_print(out, &subject->report, inquiry->rows ?: ROWS_DEFAULT);
	}
	if (inquiry->json)
		json_print(out, array);
	else
		json_decref(array);
	return output_commit(&inquiry->output, error);
}

static bool any_is_reported(const struct inquiry *inquiry)
{
	vec_for_each(&inquiry->subjects, subject)
		if (subject->report.process)
			return true;
	return false;
}

static int inquire(struct inquiry *inquiry)
{
	struct error error;

	if (wants_profile(inquiry))
		begin_profile(inquiry);
	else
		inquiry->output.format = &format_text;
	if (output_open(&inquiry->output, &error) || walk_first(inquiry, &error))
		return error_report(&error);
	if (inquiry->duration_ns && any_is_reported(inquiry))
		follow_growth(inquiry);
	if (!any_is_reported(inquiry))
		return EXIT_FAILED;
	if (inquiry->profile ? write_profile(inquiry, &error) : write_tables(inquiry, &error))
		return error_report(&error);
	return 0;
}

static int run(int argc, char **argv)
{
	struct inquiry inquiry = { 0 };
	int status;

	options_parse(&argp, argc, argv, &inquiry);
	inquiry.discovery = discovery_new(NULL);
	status = inquire(&inquiry);
	output_close(&inquiry.output);
	if (inquiry.profile)
		profile_free(inquiry.profile);
	vec_for_each(&inquiry.subjects, subject) {
		heap_report_release(&subject->report);
		instance_free(subject->instance);
	}
	vec_release(&inquiry.subjects);
	discovery_free(inquiry.discovery);
	vec_release(&inquiry.targets.pids);
	return status;
}

const struct command command_heap = {
	.name = "heap",
	.summary = "What holds this process's memory, and which line adds to it?",
	.argp = &argp,
	.run = run,
};
