#include "cmd/output.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/user.h"
#include "cmd/code_options.h"
#include "cmd/options.h"
#include "cmd/source_files.h"

#define FORMAT_NAMES "html, folded, pprof, speedscope, perfetto, chrometrace, svg or text"

enum {
	OPTION_PROCESSES = 0x1100,
	OPTION_SOURCE,
	OPTION_ROWS,
	OPTION_SORT,
};

static error_t parse_output(int key, char *arg, struct argp_state *state)
{
	struct output *output = state->input;

	switch (key) {
	case 'f':
		output->format = format_by_name(arg);
		if (!output->format)
			argp_error(state, "there is no format '%s': choose " FORMAT_NAMES, arg);
		return 0;
	case 'o':
		if (!*arg)
			argp_error(state, "-o needs the name of a file, or - for stdout");
		output->path = arg;
		return 0;
	case 't':
		output->options.shape.threads = true;
		return 0;
	case OPTION_PROCESSES:
		output->options.shape.processes = true;
		return 0;
	case 'F':
		output->options.shape.no_lines = true;
		return 0;
	case OPTION_SOURCE:
		output->options.read_source = source_files_read;
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

const struct argp options_output = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Output:" },
			{ "format", 'f', "FORMAT", .doc = FORMAT_NAMES },
			{ "output", 'o', "FILE",
			  .doc = "Where to write; - is stdout. Without -f, its extension decides the format" },
			{ "threads", 't', .doc = "Split the stacks by thread" },
			{ "processes", OPTION_PROCESSES, .doc = "Split the stacks by process" },
			{ "no-lines", 'F', .doc = "Merge the lines of each function" },
			{ "function", 'F', .flags = OPTION_ALIAS | OPTION_HIDDEN },
			{ "nolineno", 'F', .flags = OPTION_ALIAS | OPTION_HIDDEN },
			{ "source", OPTION_SOURCE,
			  .doc = "Put the source of the hot functions in the HTML page" },
			{ 0 },
		},
	.parser = parse_output,
};

const struct argp options_output_file = {
	.options =
		(const struct argp_option[]){
			{ .doc = "As a profile:" },
			{ "format", 'f', "FORMAT", .doc = FORMAT_NAMES },
			{ "output", 'o', "FILE",
			  .doc = "Where to write; - is stdout. Without -f, its extension decides the format" },
			{ "processes", OPTION_PROCESSES, .doc = "Split the stacks by process" },
			{ 0 },
		},
	.parser = parse_output,
};

static error_t parse_table(int key, char *arg, struct argp_state *state)
{
	struct format_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->shape;
		return 0;
	case OPTION_ROWS:
		options->rows = options_rows(state, arg);
		return 0;
	case OPTION_SORT:
		options->by_total = !strcmp(arg, "total");
		if (!options->by_total && strcmp(arg, "own") != 0)
			argp_error(state, "--sort: cannot sort by '%s': choose own or total", arg);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

const struct argp options_table = {
	.options =
		(const struct argp_option[]){
			{ .doc = "The table of -f text:" },
			{ "rows", OPTION_ROWS, "N", .doc = "How many rows; 0 for all" },
			{ "sort", OPTION_SORT, "own|total", .doc = "By which count (own)" },
			{ 0 },
		},
	.parser = parse_table,
	.children = (const struct argp_child[]){ { .argp = &options_code, .group = 1 }, { 0 } },
};

static const char *make_dated_name(struct output *output)
{
	const char *extension = output->format->extensions[0];
	char *name = output->dated_name, stem[32];
	time_t now = time(NULL);

	strftime(stem, sizeof(stem), "pybpf-%Y%m%d-%H%M%S", localtime(&now));
	snprintf(name, sizeof(output->dated_name), "%s%s", stem, extension);
	for (int copy = 2; !access(name, F_OK); copy++)
		snprintf(name, sizeof(output->dated_name), "%s-%d%s", stem, copy, extension);
	return name;
}

int output_open(struct output *output, struct error *error)
{
	bool terminal;

	if (!output->format && output->path)
		output->format = format_by_extension(output->path);
	if (!output->format)
		output->format = output->fallback ?: &format_html;
	if (!output->path)
		output->path = output->format->to_stdout ? "-" : make_dated_name(output);

	if (output->options.read_source)
		output->options.source_context = source_files_new();
	output->file = file_create(output->path, error);
	if (!output->file)
		return -EIO;
	terminal = isatty(fileno(file_stream(output->file)));
	output->options.colour = terminal && user_wants_colour();
	if (terminal && output->format->binary) {
		output_close(output);
		return error_set(error, -EINVAL,
				 "%s is binary, and the output is a terminal\n"
				 "Name a file with -o, or redirect it.",
				 output->format->name);
	}
	return 0;
}

void output_add_process(struct output *output, const struct process *process)
{
	if (output->options.source_context)
		source_files_add_process(output->options.source_context, process);
}

int output_write(struct output *output, struct profile *profile, struct error *error)
{
	int result;

	if (output->options.source_context)
		source_files_index(output->options.source_context, profile);
	result = format_write(output->format, profile, &output->options, file_stream(output->file),
			      error);
	if (!result)
		return output_commit(output, error);
	output_close(output);
	return result;
}

int output_commit(struct output *output, struct error *error)
{
	int result = file_commit(output->file, error);

	output->file = NULL;
	if (!result && output->path == output->dated_name)
		log_info("wrote %s", output->path);
	return result;
}

void output_close(struct output *output)
{
	source_files_free(output->options.source_context);
	output->options.source_context = NULL;
	file_discard(output->file);
	output->file = NULL;
}
