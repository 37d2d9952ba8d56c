/* A function's names and lines, copied out of a target. */
#pragma once

#include "base/vec.h"

/* The instructions from `offset` up to the next run belong to this line; 0 is none. */
struct line_run {
	uint32_t offset, line;
};

typedef VEC(struct line_run) line_table;

struct code {
	/* Printable, and owned. `short_name` is NULL where the runtime has no qualified names. */
	char *name, *short_name, *path;
	uint32_t first_line;
	line_table lines;
	bool hidden; /* a runtime's own plumbing, which its tracebacks leave out too */
};

enum code_fate {
	CODE_REMAINS, /* or it has gone as the interpreter ends, when none is made in its place */
	CODE_FREED,   /* and no other code has its address now */
	CODE_REPLACED,
};

void code_free(struct code *code);

/* Adds a run, unless it would continue the last. */
void line_table_add(line_table *lines, uint32_t offset, uint32_t line);

/* The index of the run that `offset` is in, or -1. */
ssize_t line_table_find(const line_table *lines, uint32_t offset);
