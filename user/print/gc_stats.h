/* What a runtime keeps about its collector, as a table or as JSON. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/gc_record.h"
#include "model/process.h"

/* Oldest first in each generation, without the entries that are still to be written. */
void gc_stats_print(FILE *out, const struct process *process, const gc_record_list *records);

/* Appends each record as it is, with the names of CPython's _remote_debugging.get_gc_stats(). */
void gc_stats_json(json_t *array, const struct process *process, const gc_record_list *records);
