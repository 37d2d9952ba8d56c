#include "top/batch.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <time.h>

#include "base/clock.h"

/* `row` is NULL for the titles. */
static void write_line(const struct pane *pane, const struct row *row, FILE *out)
{
	for (const struct column *column = pane->columns; column_exists(column); column++) {
		char buffer[32], *place;

		if (!column->title || column->cell == CELL_BAR)
			continue;
		fprintf(out, "%*s%s", column->number ? column->width : -column->width,
			row ? column_format(column, row, buffer) : column->title,
			column->width ? " " : "");
		if (row && column->cell == CELL_FUNCTION && (place = row_place(row))) {
			fprintf(out, " (%s)", place);
			free(place);
		}
	}
	fputc('\n', out);
}

static void write_table(const struct pane *pane, size_t first, size_t end, FILE *out)
{
	write_line(pane, NULL, out);
	for (size_t at = first; at < MIN(end, pane->rows.count); at++)
		write_line(pane, &pane->rows.items[at], out);
	fputc('\n', out);
}

void batch_write_text(const struct top *top, size_t rows, FILE *out)
{
	const struct profile_info *info = profile_about(top->recent);
	time_t now = time(NULL);
	char clock[32];

	strftime(clock, sizeof(clock), "%F %T", localtime(&now));
	fprintf(out, "%s  %" PRIu64 " %s", clock, profile_total(top->recent),
		measure_title(&info->measure));
	if (info->measure.period_ns)
		fprintf(out, " at %u Hz", top->options.rate);
	fprintf(out, " in %s\n", duration_text(info->duration_ns));
	write_table(&top->processes, 1, SIZE_MAX, out);
	if (top->options.threads)
		write_table(&top->threads, 0, SIZE_MAX, out);
	if (top->requests.rows.count)
		write_table(&top->requests, 0, rows, out);
	if (top->tasks.rows.count)
		write_table(&top->tasks, 0, rows, out);
	write_table(&top->functions, 0, rows, out);
}

static json_t *cell_json(const struct column *column, const struct row *row)
{
	if (column->text)
		return column->text(row) ? json_string(column->text(row)) : json_null();
	if (isnan(column->number(row)))
		return json_null();
	if (column->cell == CELL_PERCENT)
		return json_real(round(10 * column->number(row)) / 10);
	return json_integer(column->number(row));
}

static json_t *function_json(const struct row *row)
{
	const struct frame *frame = row->frame;

	return json_pack("{s:s, s:s*, s:s?, s:i, s:s}", "name", frame->short_name ?: frame->name,
			 "qualname", frame->short_name ? frame->name : NULL, "filename",
			 frame->file, "line", row->line ?: frame->first_line, "kind",
			 frame_kind_name(frame->kind));
}

static json_t *table_json(const struct pane *pane, size_t first, size_t end)
{
	json_t *table = json_array();

	for (size_t at = first; at < MIN(end, pane->rows.count); at++) {
		const struct row *row = &pane->rows.items[at];
		json_t *object =
			pane->columns == function_columns ? function_json(row) : json_object();

		for (const struct column *column = pane->columns; column_exists(column); column++)
			if (column->key)
				json_object_set_new(object, column->key, cell_json(column, row));
		json_array_append_new(table, object);
	}
	return table;
}

void batch_write_json(const struct top *top, size_t rows, FILE *out)
{
	json_t *object = json_object();

	json_object_set_new(object, "unix_time_ns", json_integer(clock_wall()));
	json_object_set_new(object, "duration_ns",
			    json_integer(profile_about(top->recent)->duration_ns));
	json_object_set_new(object, "mode", json_string(mode_name(top->options.mode)));
	json_object_set_new(object, "rate", json_integer(top->options.rate));
	json_object_set_new(object, "samples", json_integer(profile_total(top->recent)));
	json_object_set_new(object, "dropped_so_far", json_integer(tally_dropped(&top->tally)));
	json_object_set_new(object, "processes", table_json(&top->processes, 1, SIZE_MAX));
	json_object_set_new(object, "functions", table_json(&top->functions, 0, rows));
	if (top->options.threads)
		json_object_set_new(object, "threads", table_json(&top->threads, 0, SIZE_MAX));
	if (top->options.requests)
		json_object_set_new(object, "requests", table_json(&top->requests, 0, rows));
	if (top->options.async)
		json_object_set_new(object, "tasks", table_json(&top->tasks, 0, rows));
	json_dumpf(object, out, JSON_COMPACT | JSON_REAL_PRECISION(10));
	fputc('\n', out);
	json_decref(object);
}
