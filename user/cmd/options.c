#include "cmd/options.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cmd/command.h"
#include "cmd/kernel_options.h"
#include "cmd/native_options.h"

#define RATE_MAX 20000

enum {
	OPTION_NO_CHILDREN = 0x1000,
	OPTION_CGROUP,
	OPTION_CONTAINER,
	OPTION_UNIT,
	OPTION_FULL_FILENAMES,
	OPTION_NONBLOCKING,
	OPTION_ASYNC,
	OPTION_VERBOSE,
};

static int ways_chosen(const struct targets *targets)
{
	return !!targets->pids.count + !!targets->command + !!targets->cgroup +
	       !!targets->container + !!targets->unit + targets->all;
}

static error_t parse_target(int key, char *arg, struct argp_state *state)
{
	struct targets *targets = state->input;
	uint64_t pid;

	switch (key) {
	case 'p':
		if (!text_to_number(arg, 1, INT_MAX, &pid))
			argp_error(state, "'%s' is not a process id", arg);
		vec_push(&targets->pids, (int)pid);
		return 0;
	case 'a':
		targets->all = true;
		return 0;
	case 's':
		targets->no_children = false;
		return 0;
	case OPTION_NO_CHILDREN:
		targets->no_children = true;
		return 0;
	case OPTION_CGROUP:
		targets->cgroup = arg;
		return 0;
	case OPTION_CONTAINER:
		targets->container = arg;
		return 0;
	case OPTION_UNIT:
		targets->unit = arg;
		return 0;
	case ARGP_KEY_ARG:
		if (!state->quoted)
			argp_error(
				state,
				"unexpected '%s': give a process as -p PID, and a command after --",
				arg);
		targets->command = &state->argv[state->next - 1];
		state->next = state->argc;
		return 0;
	case ARGP_KEY_END:
		if (ways_chosen(targets) > 1)
			argp_error(
				state,
				"choose only one of -p, -a, --cgroup, --container, --unit and -- CMD");
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

#define TARGET_OPTIONS                                                                             \
	{ "pid", 'p', "PID", .doc = "This process and its descendants; may be repeated" },         \
		{ "no-children", OPTION_NO_CHILDREN, .doc = "Leave the descendants out" },         \
		{ "subprocesses", 's', .doc = "Include the descendants (the default)" },           \
		{ "cgroup", OPTION_CGROUP, "PATH", .doc = "This cgroup v2 subtree" },              \
		{ "container", OPTION_CONTAINER, "ID",                                             \
		  .doc = "The container whose id starts so" },                                     \
		{ "unit", OPTION_UNIT, "NAME", .doc = "This systemd unit" },                       \
	{                                                                                          \
		"all", 'a', .doc = "Every Python process in pybpf's pid namespace"                 \
	}

const struct argp options_targets = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Targets (or, last of all, -- CMD ARG... to start one):" },
			TARGET_OPTIONS,
			{ 0 },
		},
	.parser = parse_target,
	.children = (const struct argp_child[]){ { .argp = &options_kernel, .group = 2 }, { 0 } },
};

static error_t parse_running_target(int key, char *arg, struct argp_state *state)
{
	if (key == ARGP_KEY_ARG && !state->quoted)
		argp_error(state, "unexpected '%s': give a process as -p PID", arg);
	return parse_target(key, arg, state);
}

const struct argp options_running_targets = {
	.options = (const struct argp_option[]){ { .doc = "Targets:" }, TARGET_OPTIONS, { 0 } },
	.parser = parse_running_target,
	.children = (const struct argp_child[]){ { .argp = &options_kernel, .group = 2 }, { 0 } },
};

static error_t parse_sampling(int key, char *arg, struct argp_state *state)
{
	struct session_options *options = state->input;
	uint64_t rate;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->native;
		return 0;
	case 'r':
		if (!text_to_number(arg, 1, RATE_MAX, &rate))
			argp_error(
				state,
				"'%s' is not a rate: give a whole number of samples per second, from 1 to %d",
				arg, RATE_MAX);
		options->rate = rate;
		return 0;
	case OPTION_FULL_FILENAMES:
		options->full_filenames = true;
		return 0;
	case OPTION_ASYNC:
		options->async = true;
		return 0;
	case OPTION_NONBLOCKING:
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

const struct argp options_sampling = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Sampling:" },
			{ "rate", 'r', "HZ", .doc = "Samples per second of a thread's time" },
			{ "async", OPTION_ASYNC,
			  .doc = "Show each asyncio task under the coroutines that await it" },
			{ "full-filenames", OPTION_FULL_FILENAMES, .doc = "Show whole paths" },
			{ "nonblocking", OPTION_NONBLOCKING,
			  .doc = "Changes nothing: pybpf never stops a target" },
			{ 0 },
		},
	.parser = parse_sampling,
	.children = (const struct argp_child[]){ { .argp = &options_native, .group = 2 }, { 0 } },
};

static error_t parse_common(int key, char *arg, struct argp_state *state)
{
	if (key != OPTION_VERBOSE)
		return ARGP_ERR_UNKNOWN;
	log_set_verbose(true);
	return 0;
}

const struct argp options_common = {
	.options =
		(const struct argp_option[]){
			{ "verbose", OPTION_VERBOSE, .doc = "Explain each step on stderr",
			  .group = -1 },
			{ 0 },
		},
	.parser = parse_common,
};

void options_parse(const struct argp *argp, int argc, char **argv, void *input)
{
	argp_err_exit_status = EXIT_USAGE;
	if (argp_parse(argp, argc, argv, ARGP_IN_ORDER, NULL, input))
		exit(EXIT_USAGE);
}

uint64_t options_duration(struct argp_state *state, const char *option, const char *text)
{
	uint64_t ns = 0;

	if (!duration_parse(text, &ns) || !ns)
		argp_error(
			state,
			"%s: '%s' is not a duration: give one above zero, such as 90, 1.5s, 250ms, 10m or 2h",
			option, text);
	return ns;
}

uint64_t options_count(struct argp_state *state, const char *option, const char *text)
{
	uint64_t count = 0;

	if (!text_to_number(text, 1, UINT32_MAX, &count))
		argp_error(state, "%s: '%s' is not a count: give a whole number above zero", option,
			   text);
	return count;
}

size_t options_rows(struct argp_state *state, const char *text)
{
	uint64_t rows = 0;

	if (!text_to_number(text, 0, UINT32_MAX, &rows))
		argp_error(state, "--rows: '%s' is not a number of rows", text);
	return rows ?: SIZE_MAX;
}

void options_require_target(struct argp_state *state, const struct targets *targets)
{
	bool starts = strstr(state->root_argp->children[0].argp->args_doc ?: "", "CMD");

	if (!ways_chosen(targets))
		argp_error(state, "no target: give -p PID, -a%s",
			   starts ? ", --cgroup PATH or -- CMD" : " or --cgroup PATH");
}
