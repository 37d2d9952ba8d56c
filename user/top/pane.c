#include "top/pane.h"

#include <math.h>
#include <string.h>

bool column_sorts(const struct column *column)
{
	/* A time would give the same order as the percentage beside it. */
	return column->title && column->cell != CELL_BAR && column->cell != CELL_AMOUNT;
}

const struct column *column_find(const struct column *columns, const char *title)
{
	size_t length = strlen(title);

	for (const struct column *column = columns; column_exists(column); column++)
		if (column_sorts(column) && !strncasecmp(column->title, title, length) &&
		    (!column->title[length] || column->title[length] == '%'))
			return column;
	return NULL;
}

bool pane_admits(const struct pane *pane, const char *text)
{
	return !*pane->filter || (text && strcasestr(text, pane->filter));
}

static int column_compare(const struct column *column, const struct row *a, const struct row *b)
{
	double x, y;

	if (column->text)
		return strcasecmp(column->text(a) ?: "", column->text(b) ?: "");
	x = isnan(column->number(a)) ? -INFINITY : column->number(a);
	y = isnan(column->number(b)) ? -INFINITY : column->number(b);
	return (x > y) - (x < y);
}

int pane_compare(const void *left, const void *right, void *context)
{
	const struct row *a = left, *b = right;
	const struct pane *pane = context;
	int order = column_compare(pane->sort, a, b);

	if (order)
		return pane->sort->ascending != pane->inverted ? order : -order;
	if (a->weight != b->weight)
		return b->weight - a->weight;
	/*
	 * Ties fall to the other columns, so that equal rows do not trade places at each
	 * refresh.
	 */
	for (const struct column *column = pane->columns; column_exists(column); column++)
		if ((order = column_compare(column, a, b)))
			return column->ascending ? order : -order;
	return (a->line > b->line) - (a->line < b->line) ?: (a->id > b->id) - (a->id < b->id);
}

void pane_sort(struct pane *pane, size_t first)
{
	if (first < pane->rows.count)
		qsort_r(pane->rows.items + first, pane->rows.count - first, sizeof(struct row),
			pane_compare, pane);
}

void pane_sort_by_next(struct pane *pane, int step)
{
	long count = 0, at = pane->sort - pane->columns;

	for (const struct column *column = pane->columns; column_exists(column); column++)
		count++;
	do
		at = at + step < 0 ? count - 1 : at + step == count ? 0 : at + step;
	while (!column_sorts(&pane->columns[at]));
	pane->sort = &pane->columns[at];
	pane->inverted = false;
}

/* Puts the cursor on the nearest row that is no heading, looking first in the direction `step`. */
static void pane_place(struct pane *pane, long wanted, int step)
{
	long count = pane->rows.count;

	wanted = MAX(0, MIN(wanted, count - 1));
	pane->cursor = wanted;
	for (int turn = 0; turn < 2; turn++, step = -step) {
		for (long at = wanted; at >= 0 && at < count; at += step) {
			if (!pane->rows.items[at].heading) {
				pane->cursor = at;
				return;
			}
		}
	}
}

void pane_settle(struct pane *pane)
{
	size_t wanted = pane->cursor_id ? pane->cursor : 0;

	vec_for_each(&pane->rows, row)
		if (pane->cursor_id && row->id == pane->cursor_id)
			wanted = row - pane->rows.items;
	pane_place(pane, wanted, 1);
}

void pane_move(struct pane *pane, long rows)
{
	pane_place(pane, (long)pane->cursor + rows, rows < 0 ? -1 : 1);
	pane->cursor_id = pane->cursor && pane_current(pane) ? pane_current(pane)->id : 0;
}

const struct row *pane_current(const struct pane *pane)
{
	if (pane->cursor >= pane->rows.count || pane->rows.items[pane->cursor].heading)
		return NULL;
	return &pane->rows.items[pane->cursor];
}
