/* The formats that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "aggregate/shape.h"
#include "base/error.h"

struct format_options {
	struct shape shape; /* applied by format_write(): a writer need not look at it */
	bool embed_source;
	bool colour;
	size_t rows; /* of a table; 0 for the format's default */
};

struct format_ops {
	const char *name;
	const char *alias;	   /* another tool's name for it, or NULL */
	const char *extensions[5]; /* with their dots; the first is for names that we make up */
	bool timeline;		   /* it has a use for profile_options.timeline */
	bool to_stdout;		   /* where it goes when no file is named */
	bool binary;

	/* Ticks and events are in order of time. Whoever owns `out` checks it for write errors. */
	int (*write)(const struct profile *profile, const struct format_options *options, FILE *out,
		     struct error *error);
};

extern const struct format_ops format_html __attribute__((weak));
extern const struct format_ops format_folded, format_pprof;
extern const struct format_ops format_text __attribute__((weak));

/* These give NULL where there is none. */
const struct format_ops *format_by_name(const char *name);
const struct format_ops *format_by_extension(const char *path);

/* Sorts the timeline, reshapes the profile as the options say, and writes it. */
int format_write(const struct format_ops *format, struct profile *profile,
		 const struct format_options *options, FILE *out, struct error *error);

/* A frame as folded stacks spell it, such as "Class.method (pkg/file.py:42)", for free(). */
char *frame_spell(const struct frame *frame);
