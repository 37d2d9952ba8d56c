/* Where a command writes its profile, and in which format. */
#pragma once

#include <argp.h>

#include "base/file.h"
#include "format/format.h"

/* All zeroes is the default: the HTML page, in a file with a dated name. */
struct output {
	const struct format_ops *format;   /* -f; output_open() fills it in */
	const struct format_ops *fallback; /* where neither -f nor the extension decides */
	const char *path;		   /* -o; output_open() fills it in */
	struct format_options options;

	struct file *file;
	char dated_name[64];
};

/* -f, -o, --threads, --processes, --no-lines and --source. Its input is a struct output. */
extern const struct argp options_output;

/* Only -f, -o and --processes, for stacks that are not of code. */
extern const struct argp options_output_file;

/* --rows and --sort, with options_code. Its input is a struct format_options. */
extern const struct argp options_table;

/*
 * Chooses the format and the path, and fails if that cannot be written: call it before recording,
 * and then give output->format->timeline to profile_new().
 */
int output_open(struct output *output, struct error *error);

/* For each process that is observed, so that --source finds its files. */
void output_add_process(struct output *output, const struct process *process);

/* Writes the profile and commits. */
int output_write(struct output *output, struct profile *profile, struct error *error);

/* For a caller that wrote to file_stream() itself. A name that we made up is said on stderr. */
int output_commit(struct output *output, struct error *error);

/* Drops what has not been committed. It is safe to call at any time. */
void output_close(struct output *output);
