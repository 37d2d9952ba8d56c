#include "cmd/event_options.h"

#include "base/clock.h"
#include "base/text.h"
#include "cmd/options.h"

#define RATE_MIN 99
#define RATE_MAX 999
#define DRAIN_INTERVAL_NS (100 * NS_PER_MS)

const struct argp_child event_options_children[] = {
	{ .argp = &options_targets, .group = 1 },
	{ .argp = &options_sampling, .group = 2 },
	{ .argp = &options_output, .group = 3 },
	{ .argp = &options_common },
	{ 0 },
};

/* One less keeps it off the round rates that programs work at. */
static unsigned int default_rate(const struct event_options *options)
{
	uint64_t rate = options->samples * NS_PER_S / options->session.threshold_ns;

	return MIN(MAX(rate, RATE_MIN + 1) - 1, RATE_MAX);
}

static void complete_options(struct argp_state *state, struct event_options *options)
{
	struct session_options *session = &options->session;

	options_require_target(state, &session->targets);
	if (options->output.path && text_ends_with(options->output.path, ".jsonl"))
		options->json = true;
	if (options->json && options->output.format)
		argp_error(state, "--json writes each %s, and -f a profile: choose one",
			   options->noun);
	session->rate = session->rate ?: default_rate(options);
	session->drain_interval_ns = DRAIN_INTERVAL_NS;
}

error_t event_options_parse(struct event_options *options, int key, char *arg,
			    struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->session.targets;
		state->child_inputs[1] = &options->session;
		state->child_inputs[2] = &options->output;
		return 0;
	case 'd':
		options->duration_ns = options_duration(state, "--duration", arg);
		return 0;
	case OPTION_THRESHOLD:
		options->session.threshold_ns = options_duration(state, "--threshold", arg);
		return 0;
	case OPTION_ROWS:
		options->rows = options_rows(state, arg);
		return 0;
	case 'j':
		options->json = true;
		return 0;
	case ARGP_KEY_END:
		complete_options(state, options);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}
