/* Reads counts that are kept for each CPU. */
#pragma once

#include "model/event.h"

struct bpf_map;

/* Adds one CPU's value, all of whose members have 64 bits. */
void percpu_add(void *sum, const void *value, size_t size);

/* Adds up the one value of a per-CPU array. */
void percpu_sum(const struct bpf_map *map, void *sum);

/* Adds the events that an `event_limits` map has counted as lost. */
void event_limit_totals(const struct bpf_map *map, struct event_totals *totals);
