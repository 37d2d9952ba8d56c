/* What doctor looks at. Each check tries the real thing wherever it can. */
#pragma once

#include "cmd/doctor_result.h"

void doctor_check_machine(result_list *results);

/* The machine comes first: no stack is asked for where that has failed. */
void doctor_check_process(result_list *results, int pid);
