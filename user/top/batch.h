/* The tables of top for a log or a script, instead of a screen. */
#pragma once

#include <stdio.h>

#include "top/top.h"

/* Each needs view_functions, and writes every process, and the first `rows` functions. */
void batch_write_text(const struct top *top, size_t rows, FILE *out);

/* One object, on one line. */
void batch_write_json(const struct top *top, size_t rows, FILE *out);
