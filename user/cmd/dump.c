/* pybpf dump: where is every thread at this instant? */
#include "print/dump.h"

#include <unistd.h>

#include "base/log.h"
#include "cmd/command.h"
#include "cmd/dump_session.h"
#include "cmd/native_options.h"
#include "cmd/options.h"
#include "cmd/stdout.h"
#include "model/stack.h"

enum {
	OPTION_FULL_FILENAMES = 0x100,
	OPTION_NONBLOCKING,
	OPTION_ASYNC,
};

struct dump {
	struct session_options options;
	bool json;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct dump *dump = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &dump->options.targets;
		state->child_inputs[1] = &dump->options.native;
		return 0;
	case 'j':
		dump->json = true;
		return 0;
	case 'l':
		dump->options.frame_addresses = true;
		return 0;
	case OPTION_FULL_FILENAMES:
		dump->options.full_filenames = true;
		return 0;
	case OPTION_ASYNC:
		dump->options.async = true;
		return 0;
	case OPTION_NONBLOCKING:
		return 0;
	case ARGP_KEY_END:
		if (dump->options.targets.command)
			argp_error(state, "a command has no stack yet: start it, then give -p PID");
		dump->options.native.addresses = dump->options.native.native;
		options_require_target(state, &dump->options.targets);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "json", 'j', .doc = "Print an array of threads, with py-spy's keys" },
			{ "locals", 'l', .doc = "Show each frame's arguments and local variables" },
			{ "async", OPTION_ASYNC,
			  .doc = "Show a running asyncio task under those that await it" },
			{ "full-filenames", OPTION_FULL_FILENAMES, .doc = "Show whole paths" },
			{ "nonblocking", OPTION_NONBLOCKING,
			  .doc = "Changes nothing: pybpf never stops a target" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID",
	.doc = "Prints the stack of every Python thread, running or blocked, with its name, its state, "
	       "what it waits for and whether it holds the GIL. Deadlocks come first. The process is not stopped.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_running_targets, .group = 1 },
			{ .argp = &options_native, .group = 2 },
			{ .argp = &options_common },
			{ 0 },
		},
};

/* The threads of such a process show its loop, and nothing of what waits in it. */
static int process_with_tasks(const thread_view_list *threads)
{
	vec_for_each(threads, thread) {
		for (size_t at = 0; at < thread->sample.stack.depth; at++) {
			const struct frame *frame = thread->sample.stack.frames[at];

			if (frame_is(frame, "/asyncio/base_events.py", "run_forever") ||
			    frame_is(frame, "/asyncio/runners.py", NULL) ||
			    frame_is(frame, "/gevent/hub.py", "run") ||
			    frame_is(frame, "/gevent/baseserver.py", NULL))
				return thread->sample.process->pid;
		}
	}
	return 0;
}

static int print(const struct dump *dump, const thread_view_list *threads)
{
	int with_tasks = process_with_tasks(threads);
	size_t flawed = 0, stacks = 0;

	if (dump->json)
		dump_print_json(stdout, threads);
	else
		dump_print(stdout, threads,
			   &(struct dump_style){ stdout_takes_colour(), isatty(STDOUT_FILENO) });
	if (stdout_finish(0))
		return EXIT_FAILED;

	vec_for_each(threads, thread) {
		flawed += !!thread->problem;
		stacks += thread->sample.stack.depth || !thread->problem;
	}
	if (with_tasks)
		log_info("an event loop runs here: `pybpf tasks -p %d` has what waits in it",
			 with_tasks);
	if (!threads->count)
		log_info("no thread is running Python there");
	else if (flawed)
		log_info("%zu thread%s, %zu without a whole stack", threads->count,
			 threads->count == 1 ? "" : "s", flawed);
	else
		log_info("%zu thread%s", threads->count, threads->count == 1 ? "" : "s");
	return !stacks && (threads->count || dump->options.targets.pids.count) ? EXIT_FAILED : 0;
}

static int run(int argc, char **argv)
{
	struct dump dump = { 0 };
	struct dump_session *session;
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &dump);
	session = dump_session_take(&dump.options, &error);
	status = session ? print(&dump, dump_session_threads(session)) : error_report(&error);
	dump_session_free(session);
	vec_release(&dump.options.targets.pids);
	return status;
}

const struct command command_dump = {
	.name = "dump",
	.summary = "Where is every thread at this instant?",
	.argp = &argp,
	.run = run,
};
