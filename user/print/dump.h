/* The threads of a snapshot, for people and for scripts. */
#pragma once

#include <stdio.h>

#include "model/thread_view.h"

struct dump_style {
	bool colour;
	bool fold; /* threads that differ only by their names are shown as one */
};

void dump_print(FILE *out, const thread_view_list *threads, const struct dump_style *style);

/* An array of threads, with py-spy's keys and some more. */
void dump_print_json(FILE *out, const thread_view_list *threads);
