/* All that top knows and all that the user has chosen, apart from how it is shown. */
#pragma once

#include "aggregate/shape.h"
#include "base/error.h"
#include "model/tally.h"
#include "top/samples.h"
#include "top/view.h"

struct top_options {
	char *target; /* for top_free() to free: as the user would name it */
	unsigned int rate;
	enum mode mode;
	bool gil_only;
	bool by_line;
	bool threads; /* they are read even while another view is shown */
	bool process_tree;
	struct shape shape;
	bool async;		   /* stacks have [task NAME] frames */
	bool requests;		   /* samples have the label of their request */
	const struct column *sort; /* of function_columns, or NULL */
	uint64_t span_ns;	   /* how far back the tables look; 0 for as far as is known */

	usage_read_fn *read_usage;
	threads_read_fn *read_threads; /* optional */
	void *threads_context;

	/* `path` may be NULL, for a dated name. It says where it wrote with log_info(). */
	int (*save)(struct profile *profile, const char *path, struct error *error);
};

struct top {
	struct top_options options;
	struct top_samples samples;
	struct process_list process_list;

	/* These change only in top_update(), so that no key disturbs the figures. */
	struct profile *recent;
	struct tally tally;
	thread_row_list thread_rows;

	struct pane processes, functions;
	struct pane tasks;	     /* with `async`, for a report: on the screen they are a view */
	struct pane threads;	     /* with `threads`, likewise */
	struct pane requests;	     /* with `requests`, likewise */
	struct process_row everyone; /* the first row: the sum of the others */
	struct profile *selection;   /* the samples of the chosen rows; NULL for all of `recent` */
	struct profile *shaped;	     /* those, if `shape` changes them */
	const struct view *view;
	struct frame *subject;
	char *request; /* the lower pane shows only the samples of this one; or NULL */
	struct table folded;
};

/* What one count of its tables stands for. */
struct measure top_measure(const struct top *top);

struct top *top_new(const struct top_options *options, uint64_t now_ns);
void top_free(struct top *top);

/* Takes a new look at the samples and the processes, and rebuilds. */
void top_update(struct top *top, const struct tally *tally, uint64_t now_ns);

/* Takes a new look at the threads alone, if they are wanted, and rebuilds. */
void top_update_threads(struct top *top);

/* Makes the rows of both panes again, after a change in what the user has chosen. */
void top_rebuild(struct top *top);

void top_set_view(struct top *top, const struct view *view);

/* Narrows the lower pane to the samples of one request's name, or with NULL widens it again. */
void top_choose_request(struct top *top, const char *name);

/* Back to a list of all the functions of all processes, as far back as is known. */
void top_show_everything(struct top *top);

/* The process under the cursor, or NULL for all that are listed. */
const struct process_row *top_chosen(const struct top *top);

/* The samples that the lower pane shows. */
struct profile *top_shown(const struct top *top);

/* Saves them. */
int top_save(struct top *top, const char *path, struct error *error);
