/* `pybpf diff`: compares two saved profiles. */
#include "aggregate/diff.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "cmd/command.h"
#include "cmd/inputs.h"
#include "cmd/options.h"

enum {
	OPTION_FAIL_ABOVE = 0x1300,
	OPTION_ABSOLUTE,
};

struct diff_options {
	struct inputs inputs;
	bool checks;
	double limit;
};

static bool percent_parse(const char *text, double *percent)
{
	const char *suffix = text + strspn(text, "0123456789.");
	char *end;

	*percent = strtod(text, &end);
	return end != text && end == suffix && (!*end || !strcmp(end, "%"));
}

static error_t parse_diff(int key, char *arg, struct argp_state *state)
{
	struct diff_options *options = state->input;
	struct output *output = &options->inputs.output;
	const struct format_ops *format;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->inputs;
		return 0;
	case OPTION_FAIL_ABOVE:
		options->checks = true;
		if (!percent_parse(arg, &options->limit))
			argp_error(state, "--fail-above: '%s' is not a percentage, such as 2.5",
				   arg);
		return 0;
	case OPTION_ABSOLUTE:
		output->options.absolute = true;
		return 0;
	case ARGP_KEY_END:
		if (options->inputs.paths.count != 2)
			argp_error(state, "name two profiles: the one before, and the one after");
		format = output->format ?: format_by_extension(output->path ?: "");
		if (format && !format->compares)
			argp_error(state,
				   "%s cannot show a difference: choose text, html, svg or folded",
				   format->name);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp diff_argp = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Comparing:" },
			{ "absolute", OPTION_ABSOLUTE,
			  .doc = "Compare amounts and not shares: for two runs of the same work" },
			{ "fail-above", OPTION_FAIL_ABOVE, "PERCENT",
			  .doc = "Exit with 1 if a function grew, beyond noise, by more than this much of the whole profile" },
			{ 0 },
		},
	.parser = parse_diff,
	.args_doc = "BEFORE AFTER",
	.doc = "Show what grew and what shrank between two saved profiles.\v"
	       "The inputs are those of `pybpf report`, and the filters apply to both. "
	       "The formats are text (the default), html, svg and folded.",
	.children = (const struct argp_child[]){ { .argp = &options_inputs, .group = 1 },
						 { .argp = &options_common },
						 { 0 } },
};

static int load_both(const struct inputs *inputs, struct profile_sum sides[2], struct error *error)
{
	const char *const *paths = inputs->paths.items;
	const struct profile_info *before, *after;

	for (size_t i = 0; i < 2; i++) {
		if (inputs_merge(inputs, i, 1, &sides[i], error))
			return -EINVAL;
		if (!profile_total(sides[i].profile))
			return error_set(error, -ENODATA,
					 "%s has events, but no samples\nCompare two recordings.",
					 paths[i]);
	}
	before = profile_about(sides[0].profile);
	after = profile_about(sides[1].profile);
	if (!measures_alike(&before->measure, &after->measure))
		return error_set(error, -EINVAL,
				 "cannot compare unlike units: %s counts %s, and %s counts %s\n"
				 "Record both in the same way.",
				 paths[0], measure_title(&before->measure), paths[1],
				 measure_title(&after->measure));
	return 0;
}

static bool exceeds(const struct change *change, double limit)
{
	return !change->noise && change->points > limit;
}

/* Says how it came out, and returns the exit status. */
static int conclude(const struct diff_options *options, const struct profile *before,
		    const struct profile *after)
{
	const struct diff_row *culprit = NULL;
	size_t grew = 0, shrank = 0;
	struct diff diff;
	int status = 0;

	diff_build(&diff, before, after, options->inputs.output.options.absolute);
	vec_for_each(&diff.rows, row) {
		const struct change *change = diff_row_change(row);

		grew += !change->noise && change->points > 0;
		shrank += !change->noise && change->points < 0;
		if (options->checks && !culprit &&
		    (exceeds(&row->own, options->limit) || exceeds(&row->total, options->limit)))
			culprit = row;
	}
	if (culprit) {
		const struct change *change =
			exceeds(&culprit->own, options->limit) ? &culprit->own : &culprit->total;
		char *name = function_spell(culprit->frame);

		log_info("%s grew by %.2f%% of the profile, which is above the limit of %g%%", name,
			 change->points, options->limit);
		free(name);
		status = EXIT_FAILED;
	}
	log_info("%" PRIu64 " before and %" PRIu64
		 " after; functions beyond noise: %zu grew, %zu shrank",
		 profile_total(before), profile_total(after), grew, shrank);
	diff_release(&diff);
	return status;
}

static int compare(struct diff_options *options, struct profile_sum sides[2])
{
	struct output *output = &options->inputs.output;
	struct error error;

	if (output_open(output, &error) || load_both(&options->inputs, sides, &error))
		return error_report(&error);
	output->options.before = sides[0].profile;
	if (output_write(output, sides[1].profile, &error))
		return error_report(&error);
	return conclude(options, sides[0].profile, sides[1].profile);
}

static int diff_run(int argc, char **argv)
{
	struct diff_options options = { 0 };
	struct profile_sum sides[2] = { 0 };
	int status;

	options_parse(&diff_argp, argc, argv, &options);
	status = compare(&options, sides);
	sum_release(&sides[0]);
	sum_release(&sides[1]);
	inputs_release(&options.inputs);
	return status;
}

const struct command command_diff = {
	.name = "diff",
	.summary = "Compare two saved profiles",
	.argp = &diff_argp,
	.run = diff_run,
};
