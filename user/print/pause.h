/* One pause, for a person or as a line of JSON; and what all of them come to. */
#pragma once

#include <stdio.h>

#include "aggregate/causes.h"

struct pause_style {
	bool colour;
	size_t frames;		 /* to show of a stack */
	uint64_t wall_offset_ns; /* from the clock of pauses to the time of day */
};

void pause_print(FILE *out, const struct thread_event *pause, const struct pause_style *style);
void pause_print_json(FILE *out, const struct thread_event *pause, const struct pause_style *style);

/* A stack, cut to the style's length and the application's own innermost frame. */
void pause_print_stack(FILE *out, const struct stack *stack, const struct pause_style *style,
		       int indent);

struct pause_summary {
	const struct causes *causes;
	struct event_totals totals;
	uint64_t run_ns, threshold_ns;
	size_t processes, deaths, rows;
	bool with_idle;
	bool serves; /* a target was seen to wait for clients */
};

/* The causes by time lost, each with a histogram. */
void summary_print_latency(FILE *out, const struct pause_summary *summary,
			   const struct pause_style *style);

/* The collector's share of the time, percentiles, and the worst triggers. */
void summary_print_gc(FILE *out, const struct pause_summary *summary,
		      const struct pause_style *style);

#define STYLE_BOLD(style) ((style)->colour ? "\033[1m" : "")
#define STYLE_PLAIN(style) ((style)->colour ? "\033[0m" : "")
