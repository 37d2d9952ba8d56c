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

/* For options like --label, and like --since and --until. They exit on a mistake. */
void inputs_parse_label(struct argp_state *state, const char *option, const char *text,
			struct filter *filter);
void inputs_parse_range(struct argp_state *state, const char *since, const char *until,
			struct time_range *range);

/* An empty sum that has the inputs' filter, and keeps what the open output needs. */
struct profile_sum inputs_new_sum(const struct inputs *inputs);

/* Adds `count` of the paths, from the `first`, to such a sum. It is an error if nothing is left. */
int inputs_merge(const struct inputs *inputs, size_t first, size_t count, struct profile_sum *merge,
		 struct error *error);

void inputs_release(struct inputs *inputs);
