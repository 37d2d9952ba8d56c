/* The formats that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "aggregate/diff.h"
#include "aggregate/shape.h"
#include "base/error.h"

struct grouping;
struct json_t;

struct format_options {
	struct shape shape; /* applied by format_write(): a writer need not look at it */
	bool colour;
	size_t rows;   /* of a table; 0 for the format's default */
	bool by_total; /* how a table is sorted */

	/*
	 * The text of a source file, for free(), or NULL. Unset unless sources are to be
	 * embedded.
	 */
	char *(*read_source)(void *context, const char *path, size_t *size);
	void *source_context;
	struct json_t *query;		 /* what the agent's page was asked for, or NULL */
	const struct grouping *grouping; /* the table shows these totals, unless it is NULL */

	/* For a format that `compares`: show the change from this one. It is reshaped too. */
	const struct profile *before;
	enum diff_basis basis;
};

struct format_ops {
	const char *name;
	const char *alias;	   /* another tool's name for it, or NULL */
	const char *extensions[5]; /* with their dots; the first is for names that we make up */
	bool timeline;		   /* it has a use for profile_options.timeline */
	bool to_stdout;		   /* where it goes when no file is named */
	bool binary;
	bool compares; /* it honours format_options.before */

	/* Ticks and events are in order of time. Whoever owns `out` checks it for write errors. */
	int (*write)(const struct profile *profile, const struct format_options *options, FILE *out,
		     struct error *error);
};

extern const struct format_ops format_html, format_folded, format_pprof, format_speedscope;
extern const struct format_ops format_perfetto, format_svg, format_text, format_chrometrace;

/* The tables of format_text, for --json. It is not among the formats of -f. */
extern const struct format_ops format_json;

/* These give NULL where there is none. */
const struct format_ops *format_by_name(const char *name);
const struct format_ops *format_by_extension(const char *path);

/* Sorts the timeline, reshapes the profile as the options say, and writes it. */
int format_write(const struct format_ops *format, struct profile *profile,
		 const struct format_options *options, FILE *out, struct error *error);

/* A frame as folded stacks spell it, such as "Class.method (pkg/file.py:42)", for free(). */
char *frame_spell(const struct frame *frame);

/* The same without its line or JIT suffix: "Class.method (pkg/file.py)". */
char *function_spell(const struct frame *frame);

/* "1994 samples of cpu time at 499 Hz (4.00s) over 4.01s", for free(). */
char *profile_describe(const struct profile *profile);
