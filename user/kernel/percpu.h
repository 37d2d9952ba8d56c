/* Reads counts that are kept for each CPU. */
#pragma once

#include "base/util.h"

struct bpf_map;

/* Adds up the 64-bit members of the one value of a per-CPU array. */
void percpu_sum(const struct bpf_map *map, void *sum);

/* How many pauses the `allowances` map has refused. */
uint64_t allowance_refused(const struct bpf_map *map);
