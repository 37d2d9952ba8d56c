/* What holds a process's memory, as tables or as JSON. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/heap_report.h"

/* Each list is cut to so many rows. */
void heap_print(FILE *out, const struct heap_report *report, size_t rows);
json_t *heap_json(const struct heap_report *report, size_t rows);
