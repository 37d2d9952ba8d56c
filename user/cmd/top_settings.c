#include "cmd/top_settings.h"

#include "base/clock.h"
#include "cmd/code_options.h"
#include "cmd/mode.h"
#include "cmd/options.h"

#define DEFAULT_RATE 99
#define DEFAULT_ROWS 20
#define INTERVAL_MIN_NS (50 * NS_PER_MS)

enum {
	OPTION_INTERVAL = 0x2000,
	OPTION_ITERATIONS,
	OPTION_ROWS,
	OPTION_SORT,
	OPTION_TREE,
};

static error_t parse_top(int key, char *arg, struct argp_state *state)
{
	struct top_settings *settings = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		settings->session.rate = DEFAULT_RATE;
		settings->interval_ns = NS_PER_S;
		settings->rows = DEFAULT_ROWS;
		settings->iterations = UINT64_MAX;
		state->child_inputs[0] = &settings->session.targets;
		state->child_inputs[1] = state->child_inputs[2] = &settings->session;
		state->child_inputs[3] = &settings->shape;
		return 0;
	case OPTION_INTERVAL:
		settings->interval_ns = options_duration(state, "--interval", arg);
		if (settings->interval_ns < INTERVAL_MIN_NS)
			argp_error(state, "--interval: '%s' is too short: give 50ms or more", arg);
		return 0;
	case 'd':
		settings->duration_ns = options_duration(state, "-d", arg);
		return 0;
	case OPTION_ITERATIONS:
		settings->iterations = options_count(state, "--iterations", arg);
		return 0;
	case OPTION_ROWS:
		settings->rows = options_rows(state, arg);
		return 0;
	case OPTION_SORT:
		settings->sort = column_find(function_columns, arg);
		if (!settings->sort)
			argp_error(state, "cannot sort by '%s': choose own, total or function",
				   arg);
		return 0;
	case 'l':
		settings->by_line = true;
		return 0;
	case 't':
		settings->threads = true;
		return 0;
	case OPTION_TREE:
		settings->tree = true;
		return 0;
	case 'j':
		settings->json = settings->batch = true;
		return 0;
	case 'b':
		settings->batch = true;
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp_option top_options[] = {
	{ "interval", OPTION_INTERVAL, "TIME", .doc = "Between refreshes; the default is 1" },
	{ "delay", OPTION_INTERVAL, .flags = OPTION_ALIAS | OPTION_HIDDEN },
	{ "duration", 'd', "TIME", .doc = "Stop after this long" },
	{ "iterations", OPTION_ITERATIONS, "N", .doc = "Stop after this many refreshes" },
	{ "sort", OPTION_SORT, "COLUMN", .doc = "own (the default), total or function" },
	{ "lines", 'l', .doc = "Count by line, not by function" },
	{ "threads", 't', .doc = "List the threads, each with its wait and its function" },
	{ "tree", OPTION_TREE, .doc = "List each process under its parent" },
	{ "batch", 'b', .doc = "Print each interval; the default without a terminal" },
	{ "json", 'j', .doc = "Print each interval as a line of JSON" },
	{ "rows", OPTION_ROWS, "N",
	  .doc = "How many functions to print; 20 by default, 0 for all" },
	{ 0 },
};

const struct argp top_argp = {
	.options = top_options,
	.parser = parse_top,
	.args_doc = "[-- CMD ARG...]",
	.doc = "Show which Python processes are busy, and in which functions.\v"
	       "With no target it watches every Python process, at 99 Hz. Press ? for the keys.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_targets, .group = 1 },
			{ .argp = &options_sampling, .group = 2 },
			{ .argp = &options_mode, .group = 3 },
			{ .argp = &options_code, .group = 4 },
			{ .argp = &options_common },
			{ 0 },
		},
};
