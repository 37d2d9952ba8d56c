/* What doctor looks at. Each check tries the real thing wherever it can. */
#pragma once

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

void doctor_check_machine(result_list *results);

/* The machine comes first: no stack is asked for where that has failed. */
void doctor_check_process(result_list *results, int pid);

bool results_have_failure(const result_list *results);
void results_release(result_list *results);
