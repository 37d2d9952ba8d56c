/* The list of Python processes, as a table or as JSON. */
#pragma once

#include <stdio.h>

#include "base/vec.h"
#include "model/process.h"

struct ps_row {
	const struct process *process;
	const char *user;
	const char *container, *pod, *unit; /* empty where there is none */
	unsigned int threads;
	uint64_t resident_bytes;
	double jit_percent; /* negative unless it was measured */
};

typedef VEC(struct ps_row) ps_row_list;

/* Commands are cut to fit in `width` columns, unless that is 0. */
void ps_print(FILE *out, const ps_row_list *rows, int width);
void ps_print_json(FILE *out, const ps_row_list *rows);
