/* doctor's table of what this kernel allows. Each row comes of loading the real programs. */
#pragma once

#include "cmd/doctor_result.h"

/* Adds "bpf", and unless that has failed a result for each feature. */
void doctor_check_features(result_list *results);
