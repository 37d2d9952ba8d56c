#include "cmd/mode.h"

#include "session/session.h"

#define OPTION_MODE 0x1600
#define OPTION_NO_IDLE 0x1601
#define OPTION_REQUESTS 0x1610

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct session_options *options = state->input;

	switch (key) {
	case OPTION_MODE:
		if (!mode_parse(arg, &options->mode))
			argp_error(state,
				   "'%s' is not a mode: give cpu, wall, offcpu, gil or faults",
				   arg);
		return 0;
	case 'i':
		options->mode = MODE_WALL;
		return 0;
	case 'g':
		options->gil_only = true;
		return 0;
	case OPTION_NO_IDLE:
		options->no_idle = true;
		return 0;
	case OPTION_REQUESTS:
		options->requests.names = true;
		return 0;
	case ARGP_KEY_END:
		if (options->gil_only && options->mode == MODE_GIL)
			argp_error(state,
				   "--gil keeps the threads that hold the GIL, and --mode gil "
				   "those that wait for it: choose one");
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

const struct argp options_mode = {
	.options =
		(const struct argp_option[]){
			{ .doc = "What to count:" },
			{ "mode", OPTION_MODE, "MODE",
			  .doc = "Time: cpu (the default), offcpu, wall (both) or gil (spent waiting for it). Or faults: who touches new memory" },
			{ "idle", 'i', .doc = "The same as --mode wall" },
			{ "no-idle", OPTION_NO_IDLE,
			  .doc = "Leave out the time in which a thread had nothing to do" },
			{ "gil", 'g', .doc = "Count only the threads that hold the GIL" },
			{ "requests", OPTION_REQUESTS,
			  .doc = "Put each sample under the request or job that it is for" },
			{ 0 },
		},
	.parser = parse_option,
};
