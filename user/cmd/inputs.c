#include "cmd/inputs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/store_read.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "format/read.h"

enum {
	OPTION_FOCUS = 0x1200,
	OPTION_IGNORE,
	OPTION_LABEL,
	OPTION_SERVICE,
	OPTION_SINCE,
	OPTION_UNTIL,
	OPTION_SAMPLE_TYPE,
	OPTION_NO_IDLE,
};

void inputs_parse_label(struct argp_state *state, const char *option, const char *text,
			struct filter *filter)
{
	size_t length = strcspn(text, "=");
	char *key;

	if (!length || !text[length])
		argp_error(state, "%s: give KEY=VALUE, such as thread=MainThread", option);
	key = xstrndup(text, length);
	filter_add_label(filter, key, text + length + 1);
	free(key);
}

void inputs_parse_range(struct argp_state *state, const char *since, const char *until,
			struct time_range *range)
{
	struct error error;

	if (time_range_parse(since, until, clock_wall(), range, &error))
		argp_error(state, "%s", error.text);
	if (moment_looks_like_timestamp(since, &error) ||
	    moment_looks_like_timestamp(until, &error))
		log_info("%s", error.text);
}

static error_t parse_filter(int key, char *arg, struct argp_state *state)
{
	struct inputs *inputs = state->input;
	struct error error;
	uint64_t pid;

	switch (key) {
	case OPTION_FOCUS:
	case OPTION_IGNORE:
		if (filter_add_pattern(&inputs->filter, arg, key == OPTION_IGNORE, &error))
			argp_error(state, "%s", error.text);
		return 0;
	case OPTION_LABEL:
		inputs_parse_label(state, "--label", arg, &inputs->filter);
		return 0;
	case OPTION_SERVICE:
		filter_add_label(&inputs->filter, LABEL_SERVICE, arg);
		return 0;
	case 'p':
		if (!text_to_number(arg, 1, INT32_MAX, &pid))
			argp_error(state, "'%s' is not a process id", arg);
		filter_add_label(&inputs->filter, LABEL_PID, arg);
		return 0;
	case OPTION_NO_IDLE:
		inputs->filter.no_idle = true;
		return 0;
	case OPTION_SINCE:
		inputs->since = arg;
		return 0;
	case OPTION_UNTIL:
		inputs->until = arg;
		return 0;
	case OPTION_SAMPLE_TYPE:
		inputs->sample_type = arg;
		return 0;
	case ARGP_KEY_END:
		inputs_parse_range(state, inputs->since, inputs->until, &inputs->filter.range);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp options_filter = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Filters:" },
			{ "focus", OPTION_FOCUS, "REGEX",
			  .doc = "Only stacks with a function or file that matches" },
			{ "ignore", OPTION_IGNORE, "REGEX",
			  .doc = "No stacks with a function or file that matches" },
			{ "label", OPTION_LABEL, "KEY=VALUE",
			  .doc = "Only samples with this label; VALUE may be a shell pattern" },
			{ "service", OPTION_SERVICE, "NAME",
			  .doc = "Only this service, or those that match a pattern" },
			{ "pid", 'p', "PID", .doc = "Only this process" },
			{ "no-idle", OPTION_NO_IDLE,
			  .doc = "Leave out the time in which a thread had nothing to do" },
			{ "since", OPTION_SINCE, "TIME",
			  .doc = "From then: 10m, '2 hours ago', 03:05, yesterday, '2025-03-01 03:05' or @SECONDS" },
			{ "until", OPTION_UNTIL, "TIME", .doc = "Up to then" },
			{ "sample-type", OPTION_SAMPLE_TYPE, "NAME",
			  .doc = "Which value of another producer's pprof to count" },
			{ 0 },
		},
	.parser = parse_filter,
};

static error_t parse_inputs(int key, char *arg, struct argp_state *state)
{
	struct inputs *inputs = state->input;
	struct output *output = &inputs->output;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = inputs;
		state->child_inputs[1] = output;
		state->child_inputs[2] = &output->options;
		output->fallback = &format_text;
		return 0;
	case 'j':
		inputs->json = true;
		return 0;
	case ARGP_KEY_ARG:
		vec_push(&inputs->paths, arg);
		return 0;
	case ARGP_KEY_END:
		if (inputs->json && output->format && output->format != &format_text)
			argp_error(state, "--json is a form of the table: leave out -f %s",
				   output->format->name);
		if (inputs->json)
			output->format = &format_json;
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

const struct argp options_inputs = {
	.options =
		(const struct argp_option[]){
			{ "json", 'j', .doc = "Write the table as JSON" },
			{ 0 },
		},
	.parser = parse_inputs,
	.children = (const struct argp_child[]){ { .argp = &options_filter, .group = 1 },
						 { .argp = &options_output, .group = 2 },
						 { .argp = &options_table, .group = 3 },
						 { 0 } },
};

static const char *input_name(const char *path)
{
	return strcmp(path, "-") ? path : "stdin";
}

static bool is_empty(const struct profile *profile)
{
	return !profile || (!profile_total(profile) && !profile_event_count(profile));
}

static int add_input(const struct inputs *inputs, const char *path, bool alone,
		     struct profile_sum *merge, struct error *error)
{
	struct profile *profile;
	struct stat status;
	int result = 0;

	if (strcmp(path, "-") && !stat(path, &status) && S_ISDIR(status.st_mode))
		return store_read(path, merge, error);
	profile = profile_read(path, inputs->sample_type, error);
	if (!profile)
		return -EINVAL;
	if (!is_empty(profile))
		result = sum_add(merge, profile, input_name(path), error);
	else if (alone)
		result =
			error_set(error, -ENODATA,
				  "%s is empty: it has no samples\n"
				  "Record for longer, or with --mode wall if the program was idle.",
				  input_name(path));
	else
		log_info("%s is empty: it has no samples", input_name(path));
	profile_free(profile);
	return result;
}

static int explain_emptiness(const struct profile_sum *merge, const char *name, struct error *error)
{
	const struct time_range *range = &merge->filter->range;

	error_format(error, "no samples in %s", name);
	if (range->since_ns)
		error_format(error, "%s since %s", error->text, moment_text(range->since_ns));
	if (range->until_ns)
		error_format(error, "%s until %s", error->text, moment_text(range->until_ns));
	if (!merge->unfiltered)
		return error_set(error, -ENODATA, "%s\n%s", error->text,
				 range->since_ns || range->until_ns
					 ? "Widen the range."
					 : "Nothing was recorded there yet.");
	error_format(error, "%s pass the filters\nLoosen them: %" PRIu64 " were read.", error->text,
		     merge->unfiltered);
	for (size_t i = 0; i < merge->services.count; i++)
		error_format(error, "%s%s %s", error->text,
			     i ? "," : " The services are:", merge->services.items[i]);
	return -ENODATA;
}

static void explain_merge(const struct profile_sum *merge)
{
	if (merge->rate_lost)
		log_info("not every input states its rate, so samples were added as they are");
	else if (merge->rescaled)
		log_info("the inputs' rates differ, so counts were scaled to the highest");
	if (merge->switched_ns)
		log_info(
			"only some windows hold off-CPU time, so this is the CPU time of them all\n"
			"For the waits, keep to one side of %s with --since or --until.",
			moment_text(merge->switched_ns));
	if (merge->filter->no_idle && !merge->marks_idleness)
		log_info(
			"no sample is marked as idle, so --no-idle has left nothing out\n"
			"Only pybpf's pprof files and stores of wall or off-CPU time mark idleness, "
			"and not those of release 0.1. For others, use --ignore.");
	if (merge->coarse)
		log_info(
			"a window or a profile with no timeline counts whole if it overlaps the range");
	if (merge->overflow)
		log_info("too many distinct stacks: %" PRIu64 " samples are under [truncated]",
			 merge->overflow);
}

struct profile_sum inputs_new_sum(const struct inputs *inputs)
{
	const struct output *output = &inputs->output;
	const struct shape *shape = &output->options.shape;

	/* The formats that have no use for times have none for labels. */
	return (struct profile_sum){
		.filter = &inputs->filter,
		.options.timeline = output->format->timeline,
		.drop_labels = !output->format->timeline && !shape->threads && !shape->processes,
		.keep_owners = shape->my_code || shape->fold_libraries,
	};
}

int inputs_merge(const struct inputs *inputs, size_t first, size_t count, struct profile_sum *merge,
		 struct error *error)
{
	const struct output *output = &inputs->output;
	const char *name = count == 1 ? input_name(inputs->paths.items[first]) : "the inputs";

	for (size_t i = first; i < first + count; i++) {
		int result = add_input(inputs, inputs->paths.items[i], count == 1, merge, error);

		if (result)
			return result;
	}
	if (is_empty(merge->profile))
		return explain_emptiness(merge, name, error);
	/* A page outlives the command line that said what it shows. */
	if (output->format == &format_html && count == 1 && !profile_info(merge->profile)->title)
		profile_info(merge->profile)->title = text_printable(text_basename(name));
	explain_merge(merge);
	return 0;
}

void inputs_release(struct inputs *inputs)
{
	output_close(&inputs->output);
	filter_release(&inputs->filter);
	vec_release(&inputs->paths);
}
