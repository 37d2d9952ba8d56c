/* `pybpf report`: shows, converts, merges and filters saved profiles. */
#include <inttypes.h>

#include "base/log.h"
#include "cmd/command.h"
#include "cmd/inputs.h"
#include "cmd/options.h"

static error_t parse_report(int key, char *arg, struct argp_state *state)
{
	struct inputs *inputs = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = inputs;
	else if (key == ARGP_KEY_END && !inputs->paths.count)
		argp_error(state, "no input: name a profile, an agent's directory, or - for stdin");
	return ARGP_ERR_UNKNOWN;
}

static const struct argp report_argp = {
	.parser = parse_report,
	.args_doc = "INPUT...",
	.doc = "Show, convert, merge and filter saved profiles.\v"
	       "An INPUT is a pprof file, folded stacks, an agent's directory, or - for stdin. "
	       "The default output is a table, on stdout.",
	.children = (const struct argp_child[]){ { .argp = &options_inputs },
						 { .argp = &options_common },
						 { 0 } },
};

static void say_what_was_read(const struct profile_sum *merge)
{
	const struct profile_info *info = profile_about(merge->profile);
	uint64_t total = profile_total(merge->profile);
	char part[48] = "";

	if (total < merge->unfiltered && !merge->rescaled)
		snprintf(part, sizeof(part), " of %" PRIu64, merge->unfiltered);
	log_info("%" PRIu64 "%s %s from %zu profile%s%s%s", total, part,
		 measure_noun(&info->measure), merge->inputs, merge->inputs == 1 ? "" : "s",
		 info->tally ? "; when recorded: " : "", info->tally ? info->tally : "");
}

static int report_run(int argc, char **argv)
{
	struct inputs inputs = { 0 };
	struct profile_sum merge = { 0 };
	struct error error;
	int status = 0;

	options_parse(&report_argp, argc, argv, &inputs);
	if (output_open(&inputs.output, &error) ||
	    inputs_merge(&inputs, 0, inputs.paths.count, &merge, &error) ||
	    output_write(&inputs.output, merge.profile, &error))
		status = error_report(&error);
	else
		say_what_was_read(&merge);
	sum_release(&merge);
	inputs_release(&inputs);
	return status;
}

const struct command command_report = {
	.name = "report",
	.summary = "Show, convert, merge and filter saved profiles",
	.argp = &report_argp,
	.run = report_run,
};
