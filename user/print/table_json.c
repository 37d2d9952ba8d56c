/* The tables of `report` and `diff`, as JSON. */
#include <jansson.h>
#include <string.h>

#include "aggregate/diff.h"
#include "aggregate/groups.h"
#include "format/format.h"

static json_t *known(uint64_t number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *frame_object(const struct frame *frame, uint32_t line)
{
	const char *dot = frame->kind == FRAME_PYTHON ? strrchr(frame->name, '.') : NULL;
	const char *name = frame->short_name ? frame->short_name : dot ? dot + 1 : frame->name;

	return json_pack("{ss ss* ss? sI ss}", "name", name, "qualname",
			 frame->kind == FRAME_PYTHON ? frame->name : NULL, "filename", frame->file,
			 "line", (json_int_t)line, "kind", frame_kind_name(frame->kind));
}

static json_t *about_object(const struct profile *profile)
{
	const struct profile_info *info = profile_about(profile);

	return json_pack("{ss? ss? ss sI so so so ss?}", "title", info->title, "mode",
			 measure_mode(&info->measure) == MODES ? NULL : info->measure.name, "unit",
			 measure_noun(&info->measure), "total", (json_int_t)profile_total(profile),
			 "period_ns", known(info->measure.period_ns), "unix_time_ns",
			 known(info->start_wall_ns), "duration_ns", known(info->duration_ns),
			 "tally", info->tally);
}

/* Writes `before`, then an object without its braces, which it releases. */
static void write_members(FILE *out, const char *before, json_t *object)
{
	fputs(before, out);
	json_dumpf(object, out, JSON_EMBED | JSON_REAL_PRECISION(6));
	json_decref(object);
}

/* One at a time: as one tree, the rows would take many times the profile's memory. */
static void write_row(FILE *out, size_t number, json_t *row, json_t *own, json_t *total)
{
	json_object_set_new(row, "own", own);
	json_object_set_new(row, "total", total);
	write_members(out, number ? ",\n  {" : "\n  {", row);
	putc('}', out);
}

static void write_ranking(FILE *out, const struct profile *profile,
			  const struct format_options *options, bool by_line)
{
	struct ranking ranking;
	size_t rows = 0;

	ranking_build(&ranking, profile, by_line);
	if (options->by_total)
		ranking_sort_by_total(&ranking);
	fprintf(out, ",\n \"%s\": [", by_line ? "lines" : "functions");
	vec_for_each(&ranking.rows, rank) {
		const struct frame *frame = (*rank)->frame;

		if (options->rows && rows == options->rows)
			break;
		if (!by_line || frame->line)
			write_row(out, rows++,
				  frame_object(frame, by_line ? frame->line : frame->first_line),
				  json_integer((*rank)->own), json_integer((*rank)->total));
	}
	putc(']', out);
	ranking_release(&ranking);
}

static void write_groups(FILE *out, const struct format_options *options)
{
	const struct grouping *grouping = options->grouping;

	fputs(",\n \"groups\": [", out);
	for (size_t i = 0; i < MIN(grouping->rows.count, options->rows ?: SIZE_MAX); i++) {
		const struct group *group = &grouping->rows.items[i];

		write_members(out, i ? ",\n  {" : "\n  {",
			      json_pack("{ss? so sI}", "value", group->value, "unix_time_ns",
					known(group->start_ns), "total", (json_int_t)group->total));
		putc('}', out);
	}
	putc(']', out);
}

static json_t *change_object(const struct change *change)
{
	return json_pack("{sI sI sf sb}", "before", (json_int_t)change->before, "after",
			 (json_int_t)change->after, "change", change->points, "noise",
			 change->noise);
}

static void write_diff(FILE *out, const struct profile *profile,
		       const struct format_options *options)
{
	struct diff diff;

	diff_build(&diff, options->before, profile, options->basis);
	if (options->by_total)
		diff_sort_by_total(&diff);
	write_members(out, "{",
		      json_pack("{so so sb sb}", "before", about_object(options->before), "after",
				about_object(profile), "absolute", options->basis == DIFF_AMOUNTS,
				"per_second", options->basis == DIFF_RATES));
	fputs(",\n \"functions\": [", out);
	for (size_t i = 0; i < MIN(diff.rows.count, options->rows ?: SIZE_MAX); i++) {
		const struct diff_row *row = &diff.rows.items[i];

		write_row(out, i, frame_object(row->frame, row->frame->first_line),
			  change_object(&row->own), change_object(&row->total));
	}
	putc(']', out);
	diff_release(&diff);
}

static int table_json_write(const struct profile *profile, const struct format_options *options,
			    FILE *out, struct error *error)
{
	if (options->before) {
		write_diff(out, profile, options);
	} else {
		write_members(out, "{", about_object(profile));
		if (options->grouping)
			write_groups(out, options);
		write_ranking(out, profile, options, false);
		write_ranking(out, profile, options, true);
	}
	fputs("}\n", out);
	return 0;
}

const struct format_ops format_json = {
	.name = "json",
	.to_stdout = true,
	.compares = true,
	.write = table_json_write,
};
