/* `pybpf report`: shows, converts, merges and filters saved profiles. */
#include "aggregate/groups.h"
#include "base/clock.h"
#include "base/log.h"
#include "cmd/command.h"
#include "cmd/inputs.h"
#include "cmd/options.h"

enum {
	OPTION_GROUP_BY = 0x1280,
	OPTION_EVERY,
};

struct report_options {
	struct inputs inputs;
	const char *group_by;
	uint64_t every_ns;
};

static void check_options(struct argp_state *state, const struct report_options *options)
{
	const struct output *output = &options->inputs.output;
	const struct format_ops *format = output->format ?: format_by_extension(output->path ?: "");

	if (!options->inputs.paths.count)
		argp_error(state, "no input: name a profile, an agent's directory, or - for stdin");
	if ((options->group_by || options->every_ns) && format && format != &format_text &&
	    format != &format_json)
		argp_error(state, "--group-by and --every make a table, which %s cannot hold",
			   format->name);
}

static error_t parse_report(int key, char *arg, struct argp_state *state)
{
	struct report_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->inputs;
		return 0;
	case OPTION_GROUP_BY:
		options->group_by = arg;
		return 0;
	case OPTION_EVERY:
		options->every_ns = options_duration(state, "--every", arg);
		if (options->every_ns < NS_PER_MS)
			argp_error(state, "--every: give at least 1ms");
		return 0;
	case ARGP_KEY_END:
		check_options(state, options);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp report_argp = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Grouping:" },
			{ "group-by", OPTION_GROUP_BY, "LABEL",
			  .doc = "A row for each value of a label, such as service or version" },
			{ "every", OPTION_EVERY, "TIME",
			  .doc = "A row for each stretch of the clock, such as 10m" },
			{ 0 },
		},
	.parser = parse_report,
	.args_doc = "INPUT...",
	.doc = "Show, convert, merge and filter saved profiles.\v"
	       "An INPUT is a pprof file, folded stacks, an agent's directory, or - for stdin. "
	       "The default output is a table, on stdout.",
	.children = (const struct argp_child[]){ { .argp = &options_inputs, .group = 1 },
						 { .argp = &options_common },
						 { 0 } },
};

static void say_what_was_read(const struct profile_sum *merge)
{
	const struct profile_info *info = profile_about(merge->profile);
	const struct measure *measure = &info->measure;
	bool is_size = measure->unit == UNIT_BYTES;
	uint64_t total = profile_total(merge->profile);
	char part[48] = "";

	if (total < merge->unfiltered && !merge->rescaled)
		snprintf(part, sizeof(part), " of %.40s",
			 measure_count_text(measure, merge->unfiltered));
	log_info("%s%s%s%s from %zu profile%s%s%s", measure_count_text(measure, total), part,
		 is_size ? "" : " ", is_size ? "" : measure_noun(measure), merge->inputs,
		 merge->inputs == 1 ? "" : "s", info->tally ? "; when recorded: " : "",
		 info->tally ? info->tally : "");
}

/* `groups` is NULL unless they were asked for. */
static int write_report(struct inputs *inputs, struct groups *groups, struct profile_sum *merge,
			struct error *error)
{
	const struct grouping *grouping = NULL;

	if (output_open(&inputs->output, error))
		return -EINVAL;
	*merge = inputs_new_sum(inputs);
	merge->observe = groups ? groups_add : NULL;
	merge->observer = groups;
	if (inputs_merge(inputs, 0, inputs->paths.count, merge, error) ||
	    (groups && !(grouping = groups_finish(groups, merge, error))))
		return -EINVAL;
	if (grouping && grouping->coarse)
		log_info("samples with no time of their own count where their profile begins");
	inputs->output.options.grouping = grouping;
	return output_write(&inputs->output, merge->profile, error);
}

static int report_run(int argc, char **argv)
{
	struct report_options options = { 0 };
	struct profile_sum merge = { 0 };
	struct groups *groups = NULL;
	struct error error;
	int status = 0;

	options_parse(&report_argp, argc, argv, &options);
	if (options.group_by || options.every_ns)
		groups = groups_new(options.group_by, options.every_ns, &options.inputs.filter);
	if (write_report(&options.inputs, groups, &merge, &error))
		status = error_report(&error);
	else
		say_what_was_read(&merge);
	groups_free(groups);
	sum_release(&merge);
	inputs_release(&options.inputs);
	return status;
}

const struct command command_report = {
	.name = "report",
	.summary = "Show, convert, merge and filter saved profiles",
	.argp = &report_argp,
	.run = report_run,
};
