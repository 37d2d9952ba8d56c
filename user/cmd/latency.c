/* pybpf latency: why was it slow just now? */
#include "base/clock.h"
#include "cmd/command.h"
#include "cmd/options.h"
#include "cmd/pause_log.h"

#define DEFAULT_THRESHOLD_NS (20 * NS_PER_MS)

#define OPTION_EXACT_GC 0x2000
#define OPTION_IGNORE 0x2001

static void add_ignored(struct argp_state *state, struct pause_log_settings *settings,
			const char *pattern)
{
	char why[128];
	regex_t regex;
	int err = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);

	if (err) {
		regerror(err, &regex, why, sizeof(why));
		argp_error(state, "--ignore takes an extended regular expression, not '%s': %s",
			   pattern, why);
	}
	vec_push(&settings->ignored, regex);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct pause_log_settings *settings = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = settings;
		return 0;
	case 'i':
		settings->with_idle = true;
		return 0;
	case OPTION_IGNORE:
		add_ignored(state, settings, arg);
		return 0;
	case OPTION_EXACT_GC:
		settings->events.session.sampled_gc = false;
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "idle", 'i', .doc = "Also report threads that had nothing to do" },
			{ "ignore", OPTION_IGNORE, "REGEX",
			  .doc = "Leave out the pauses with a frame or a peer that matches" },
			{ "exact-gc", OPTION_EXACT_GC,
			  .doc = "Time collections by a watchpoint, and not from samples" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID\n-- CMD [ARG...]",
	.doc = "Reports each stalled event loop, wait for the GIL, garbage collection and other "
	       "wait of 20ms or more with its stack, and each death. It ends with the causes, ranked by time "
	       "lost.\vWith -o page.html or -f perfetto it also writes a profile of wall time that "
	       "has the pauses on its timeline.",
	.children = (const struct argp_child[]){ { .argp = &options_pause_log }, { 0 } },
};

static int run(int argc, char **argv)
{
	struct pause_log_settings settings = {
		.events.session = {
			.event_kinds = 1 << EVENT_STALL | 1 << EVENT_GIL | 1 << EVENT_GC |
				       1 << EVENT_WAIT,
			.threshold_ns = DEFAULT_THRESHOLD_NS,
			.sampled_gc = true,
			.idle_events = true,
			.deaths = true,
			.deadlocks = true,
			.async = true,
		},
		.profile_mode = MODE_WALL,
		.summarise = summary_print_latency,
	};

	options_parse(&argp, argc, argv, &settings);
	return pause_log_run(&settings);
}

const struct command command_latency = {
	.name = "latency",
	.summary = "Why was it slow just now? Stalls, GIL waits, pauses and long waits",
	.argp = &argp,
	.run = run,
};
