/* A table that can be sorted and filtered, with a cursor that stays on its row as the rows move. */
#pragma once

#include "top/process_list.h"
#include "top/threads.h"

#define FILTER_SIZE 128
#define COLUMNS_MAX 32

/* Where a row is in the tree. An only callee goes straight under its caller, with no fork. */
struct indent {
	uint32_t level; /* the forks above it, with its own */
	uint32_t rails; /* a bit for each, innermost lowest: a later sibling is still to come */
	bool forks;
	bool folded;
};

struct row {
	uint64_t id;			  /* the same from one refresh to the next */
	const char *heading;		  /* a row that has one has nothing else */
	const struct process_row *member; /* in the upper pane */

	const struct frame *frame; /* in the lower pane */
	uint32_t line;		   /* 0 where the row is a whole function */
	double own_percent, total_percent;
	uint64_t own, total;
	uint64_t period_ns; /* of a count, or 0 where that is not time */
	struct indent indent;

	const struct thread_row *thread; /* among threads, where `frame` may be NULL */
	const struct frame *caller;	 /* its innermost application frame, or NULL */
	int weight;			 /* breaks a tie: the heavier comes first */

	const char *request; /* among requests, where `frame` and `own` are of its hottest line */
	uint64_t waiting;    /* how much of its total was off the CPU */
};

/* The name of the row for the samples that were in none. */
#define NO_REQUEST "[outside requests]"

enum cell {
	CELL_TEXT,
	CELL_LONG_TEXT, /* may take more of the screen */
	CELL_COUNT,
	CELL_PERCENT,
	CELL_AMOUNT, /* a count, as time if it is that */
	CELL_BYTES,
	CELL_GROWTH,   /* bytes, with a sign */
	CELL_COMMAND,  /* text; on the screen, with its indent and shortened to fit */
	CELL_BAR,      /* a percentage, drawn */
	CELL_FUNCTION, /* text, with the row's indent before it and its file after */
};

/* A table of these ends with one that has neither a title nor a key. */
struct column {
	const char *title; /* NULL where it is only for JSON */
	const char *key;   /* in JSON, or NULL */
	int width;	   /* 0 for the last, which takes what is left */
	int screen_min;	   /* a narrower screen leaves it out */
	enum cell cell;
	bool ascending;				    /* the order that one expects of it */
	double (*number)(const struct row *row);    /* NAN for none */
	const char *(*text)(const struct row *row); /* or this; NULL for none */
};

/* False of the zeroes that end a table. */
static inline bool column_exists(const struct column *column)
{
	return column->title || column->key;
}

extern const struct column process_columns[], function_columns[], thread_columns[];
extern const struct column request_columns[];

/* The one with this title, in any case and with or without its %, that rows can be sorted by. */
const struct column *column_find(const struct column *columns, const char *title);

/* A cell's text, which may be in `buffer`. */
const char *column_format(const struct column *column, const struct row *row,
			  char buffer[static 32]);

/* "pkg/file.py:42", or NULL where there is no file. For free(). */
char *row_place(const struct row *row);

struct pane {
	const struct column *columns, *sort;
	bool inverted;
	char filter[FILTER_SIZE];

	VEC(struct row) rows;
	size_t cursor;
	uint64_t cursor_id; /* 0 leaves the cursor on whichever row comes first */

	size_t first, height;	 /* the rows on the screen */
	int y;			 /* the line of its header */
	int widths[COLUMNS_MAX]; /* as drawn: 0 for one that is left out */
	int shift;		 /* how far the last column is scrolled sideways */
};

/* Whether `text`, which may be NULL, holds the filter, in any case. */
bool pane_admits(const struct pane *pane, const char *text);

/* Orders two rows as the pane is sorted, for qsort_r(). */
int pane_compare(const void *left, const void *right, void *pane);

/* Sorts the rows from `first` on. */
void pane_sort(struct pane *pane, size_t first);

/* Whether rows can be sorted by it. */
bool column_sorts(const struct column *column);

/* Sorts by the next column to the right (1) or to the left (-1). */
void pane_sort_by_next(struct pane *pane, int step);

/* Finds the cursor's row again after the rows have been rebuilt. */
void pane_settle(struct pane *pane);

void pane_move(struct pane *pane, long rows);

/* The row under the cursor, or NULL. */
const struct row *pane_current(const struct pane *pane);
