/* What one of doctor's checks has found. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum outcome {
	OUTCOME_OK,
	OUTCOME_WARNING, /* pybpf works, with less */
	OUTCOME_FAILED,
};

struct result {
	const char *check;
	enum outcome outcome;
	char *detail;
	char *remedy; /* what to type, or NULL */
};

typedef VEC(struct result) result_list;

/* The result is good until the next is added. One of the calls below fills it in. */
struct result *result_add(result_list *results, const char *check);

void result_set(struct result *result, enum outcome outcome, const char *remedy, const char *format,
		...) PRINTF(4);
void result_set_error(struct result *result, enum outcome outcome, struct error *error);

#define result_pass(result, ...) result_set(result, OUTCOME_OK, NULL, __VA_ARGS__)
#define result_warn(result, remedy, ...) result_set(result, OUTCOME_WARNING, remedy, __VA_ARGS__)
#define result_fail(result, remedy, ...) result_set(result, OUTCOME_FAILED, remedy, __VA_ARGS__)

bool results_have_failure(const result_list *results);
void results_release(result_list *results);
