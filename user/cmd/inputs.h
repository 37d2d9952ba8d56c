/* The saved profiles that `report` and `diff` are given, and the options that filter them. */
#pragma once

#include "aggregate/sum.h"
#include "cmd/output.h"

struct inputs {
	VEC(const char *) paths;
	struct filter filter;
	const char *since, *until;
	const char *sample_type;
	bool json;
	struct output output;
};

/* The arguments, the filters, the options of a table and options_output. Input: struct inputs. */
extern const struct argp options_inputs;

/*
 * Adds up `count` of the paths, from the `first`, keeping what the open output needs. It is an
 * error if nothing is left. Release the merge either way.
 */
int inputs_merge(const struct inputs *inputs, size_t first, size_t count, struct profile_sum *merge,
		 struct error *error);

void inputs_release(struct inputs *inputs);
