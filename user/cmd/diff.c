/* `pybpf diff`: compares two saved profiles, or two parts of one. */
#include "aggregate/diff.h"

#include <inttypes.h>
#include <string.h>

#include "aggregate/coverage.h"
#include "base/log.h"
#include "cmd/command.h"
#include "cmd/inputs.h"
#include "cmd/options.h"

enum {
	OPTION_FAIL_ABOVE = 0x1300,
	OPTION_ABSOLUTE,
	OPTION_PER_SECOND,
	OPTION_BEFORE_SINCE,
	OPTION_BEFORE_UNTIL,
	OPTION_BEFORE_LABEL,
	OPTION_AFTER_SINCE,
	OPTION_AFTER_UNTIL,
	OPTION_AFTER_LABEL,
};

struct side {
	const char *since, *until;
	struct filter filter; /* it borrows the patterns of the common one */
	struct coverage coverage;
	struct profile_sum sum;
};

struct diff_options {
	struct inputs inputs;
	struct side before, after;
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

static bool is_chosen(const struct side *side)
{
	return side->since || side->until || side->filter.labels.count;
}

/* What a side does not say for itself, it takes from the common filters. */
static void complete_side(struct argp_state *state, struct side *side, const struct inputs *inputs)
{
	side->coverage = (struct coverage){ .filter = &side->filter,
					    .while_labelled = side->filter.labels.count > 0 };
	side->filter.range = inputs->filter.range;
	if (side->since || side->until)
		inputs_parse_range(state, side->since ?: inputs->since,
				   side->until ?: inputs->until, &side->filter.range);
	side->filter.patterns = inputs->filter.patterns;
	side->filter.focuses = inputs->filter.focuses;
	side->filter.no_idle = inputs->filter.no_idle;
	filter_inherit_labels(&side->filter, &inputs->filter);
}

static void complete_sides(struct argp_state *state, struct diff_options *options)
{
	struct side *before = &options->before, *after = &options->after;
	bool only_before = !is_chosen(after), only_after = !is_chosen(before);
	size_t count = options->inputs.paths.count;

	if (count != 2 && (count != 1 || (only_before && only_after)))
		argp_error(state, "name two profiles: the one before, and the one after\n"
				  "Or name one, and part it with options such as --before-until.");
	complete_side(state, before, &options->inputs);
	complete_side(state, after, &options->inputs);
	if (count == 1 && only_before && before->until)
		after->filter.range.since_ns = before->filter.range.until_ns;
	if (count == 1 && only_after && after->since)
		before->filter.range.until_ns = after->filter.range.since_ns;
}

static void check_format(struct argp_state *state, const struct output *output)
{
	const struct format_ops *format = output->format ?: format_by_extension(output->path ?: "");

	if (format && !format->compares)
		argp_error(state, "%s cannot show a difference: choose text, html, svg or folded",
			   format->name);
	if (format == &format_folded && output->options.basis == DIFF_RATES)
		argp_error(state, "folded stacks hold counts, not rates: leave out --per-second");
}

static error_t parse_side(int key, char *arg, struct argp_state *state)
{
	struct diff_options *options = state->input;
	struct side *side = key < OPTION_AFTER_SINCE ? &options->before : &options->after;

	if (key == OPTION_BEFORE_SINCE || key == OPTION_AFTER_SINCE)
		side->since = arg;
	else if (key == OPTION_BEFORE_UNTIL || key == OPTION_AFTER_UNTIL)
		side->until = arg;
	else if (key == OPTION_BEFORE_LABEL)
		inputs_parse_label(state, "--before-label", arg, &side->filter);
	else if (key == OPTION_AFTER_LABEL)
		inputs_parse_label(state, "--after-label", arg, &side->filter);
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static error_t parse_diff(int key, char *arg, struct argp_state *state)
{
	struct diff_options *options = state->input;
	struct output *output = &options->inputs.output;
	enum diff_basis basis = key == OPTION_ABSOLUTE ? DIFF_AMOUNTS : DIFF_RATES;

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
	case OPTION_PER_SECOND:
		if (output->options.basis != DIFF_SHARES && output->options.basis != basis)
			argp_error(state, "choose one of --absolute and --per-second");
		output->options.basis = basis;
		return 0;
	case ARGP_KEY_END:
		complete_sides(state, options);
		check_format(state, output);
		output->options.shape.commands = true;
		return 0;
	}
	return parse_side(key, arg, state);
}

static const struct argp diff_argp = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Comparing:" },
			{ "absolute", OPTION_ABSOLUTE,
			  .doc = "Compare amounts and not shares: for two runs of the same work" },
			{ "per-second", OPTION_PER_SECOND,
			  .doc = "Compare rates: for ranges of unequal length" },
			{ "fail-above", OPTION_FAIL_ABOVE, "PERCENT",
			  .doc = "Exit with 1 if a function grew, beyond noise, by more than this much of the whole profile" },
			{ .doc = "One side, in place of --since, --until and --label:" },
			{ "before-since", OPTION_BEFORE_SINCE, "TIME",
			  .doc = "The first, from then" },
			{ "before-until", OPTION_BEFORE_UNTIL, "TIME",
			  .doc = "The first, up to then" },
			{ "before-label", OPTION_BEFORE_LABEL, "KEY=VALUE",
			  .doc = "The first, with this label" },
			{ "after-since", OPTION_AFTER_SINCE, "TIME",
			  .doc = "The second, from then" },
			{ "after-until", OPTION_AFTER_UNTIL, "TIME",
			  .doc = "The second, up to then" },
			{ "after-label", OPTION_AFTER_LABEL, "KEY=VALUE",
			  .doc = "The second, with this label" },
			{ 0 },
		},
	.parser = parse_diff,
	.args_doc = "BEFORE [AFTER]",
	.doc = "Show what grew and what shrank between two saved profiles.\v"
	       "The inputs are those of `pybpf report`, and the filters apply to both. "
	       "With one input, the --before- and --after- options choose two parts of it. "
	       "The formats are text (the default), html, svg and folded.",
	.children = (const struct argp_child[]){ { .argp = &options_inputs, .group = 3 },
						 { .argp = &options_common },
						 { 0 } },
};

static int load_side(const struct inputs *inputs, size_t input, struct side *side,
		     struct error *error)
{
	const char *path = inputs->paths.items[input];

	side->sum = inputs_new_sum(inputs);
	side->sum.filter = &side->filter;
	side->sum.observe = coverage_add;
	side->sum.observer = &side->coverage;
	if (inputs_merge(inputs, input, 1, &side->sum, error))
		return -EINVAL;
	if (!profile_total(side->sum.profile))
		return error_set(error, -ENODATA,
				 "%s has events, but no samples\nCompare two recordings.", path);
	if (inputs->output.options.basis != DIFF_RATES)
		return 0;
	if (!side->coverage.ns)
		return error_set(error, -ENODATA,
				 "%s does not say how long it was recorded for\n"
				 "--per-second needs a pprof file or an agent's directory.",
				 path);
	profile_info(side->sum.profile)->duration_ns = side->coverage.ns;
	return 0;
}

static int load_both(struct diff_options *options, struct error *error)
{
	const struct inputs *inputs = &options->inputs;
	const char *const *paths = inputs->paths.items;
	const struct profile_info *before, *after;
	size_t last = inputs->paths.count - 1;

	if (!last && !strcmp(paths[0], "-"))
		return error_set(error, -EINVAL,
				 "cannot read stdin twice\nSave it to a file, and name that.");
	if (load_side(inputs, 0, &options->before, error))
		return error_set(error, -EINVAL, "%s%s", last ? "" : "before: ", error->text);
	if (load_side(inputs, last, &options->after, error))
		return error_set(error, -EINVAL, "%s%s", last ? "" : "after: ", error->text);
	before = profile_about(options->before.sum.profile);
	after = profile_about(options->after.sum.profile);
	if (!measures_alike(&before->measure, &after->measure))
		return error_set(error, -EINVAL,
				 "cannot compare unlike units: %s counts %s, and %s counts %s\n"
				 "Record both in the same way.",
				 paths[0], measure_title(&before->measure), paths[last],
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
	const struct diff_row *regressed = NULL;
	size_t grew = 0, shrank = 0;
	struct diff diff;
	int status = 0;

	diff_build(&diff, before, after, options->inputs.output.options.basis);
	vec_for_each(&diff.rows, row) {
		const struct change *change = diff_row_change(row);

		grew += !change->noise && change->points > 0;
		shrank += !change->noise && change->points < 0;
		if (options->checks && !regressed &&
		    (exceeds(&row->own, options->limit) || exceeds(&row->total, options->limit)))
			regressed = row;
	}
	if (regressed) {
		const struct change *change = exceeds(&regressed->own, options->limit)
						      ? &regressed->own
						      : &regressed->total;
		char *name = function_spell(regressed->frame);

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

static int compare(struct diff_options *options)
{
	struct output *output = &options->inputs.output;
	struct error error;

	if (output_open(output, &error) || load_both(options, &error))
		return error_report(&error);
	output->options.before = options->before.sum.profile;
	if (output_write(output, options->after.sum.profile, &error))
		return error_report(&error);
	return conclude(options, options->before.sum.profile, options->after.sum.profile);
}

static void side_release(struct side *side)
{
	sum_release(&side->sum);
	filter_release(&(struct filter){ .labels = side->filter.labels });
}

static int diff_run(int argc, char **argv)
{
	struct diff_options options = { 0 };
	int status;

	options_parse(&diff_argp, argc, argv, &options);
	status = compare(&options);
	side_release(&options.before);
	side_release(&options.after);
	inputs_release(&options.inputs);
	return status;
}

const struct command command_diff = {
	.name = "diff",
	.summary = "Compare two saved profiles",
	.argp = &diff_argp,
	.run = diff_run,
};
