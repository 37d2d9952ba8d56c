/* The ways in which the lower pane can show a profile. */
#pragma once

#include "aggregate/ownership.h"
#include "aggregate/ranking.h"
#include "top/pane.h"

/* What a view makes its rows from. */
struct view_input {
	const struct profile *profile;
	struct ranking ranking;
	const struct frame *subject; /* whose callers and callees are wanted */
	const struct table *folded;  /* the ids of rows, by themselves */

	const struct process_list *processes;
	const thread_row_list *threads;
	const struct ownership_rules *ownership;
	bool my_code;
};

struct view {
	const char *title;
	const char *sort; /* the column that it starts out sorted by */
	void (*build)(const struct view_input *input, struct pane *pane);
	const struct column *columns;
};

extern const struct view view_functions, view_calls, view_tree, view_tasks, view_threads;
extern const struct view view_requests;

/* The name of the request that samples with these labels were in, or NO_REQUEST. */
const char *request_of(const struct labels *labels);

/* The row for a function or line with these counts. Its id is its own among those of `scope`. */
struct row view_row(const struct view_input *input, const struct frame *frame, uint64_t own,
		    uint64_t total, uint64_t scope);

/* Whether the frame passes the pane's filter, by its name or its file. */
bool view_admits(const struct pane *pane, const struct frame *frame);

/* The id that view_calls gives the row of its subject. */
#define SUBJECT_ID 1
