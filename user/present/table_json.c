/* The tables of `report` and `diff`, as JSON. */
#include <jansson.h>
#include <string.h>

#include "aggregate/diff.h"
#include "present/format.h"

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
			 info->period_ns ? mode_name(info->mode) : NULL, "unit",
			 info->unit ? info->unit : "samples", "total",
			 (json_int_t)profile_total(profile), "period_ns", known(info->period_ns),
			 "time_ns", known(info->start_wall_ns), "duration_ns",
			 known(info->duration_ns), "tally", info->tally);
}

static json_t *ranking_array(const struct profile *profile, const struct format_options *options,
			     bool by_line)
{
	json_t *array = json_array();
	struct ranking ranking;

	ranking_build(&ranking, profile, by_line);
	if (options->by_total)
		ranking_sort_by_total(&ranking);
	vec_for_each(&ranking.rows, rank) {
		const struct frame *frame = (*rank)->frame;
		json_t *row;

		if (options->rows && json_array_size(array) == options->rows)
			break;
		if (by_line && !frame->line)
			continue;
		row = frame_object(frame, by_line ? frame->line : frame->first_line);
		json_object_set_new(row, "own", json_integer((*rank)->own));
		json_object_set_new(row, "total", json_integer((*rank)->total));
		json_array_append_new(array, row);
	}
	ranking_release(&ranking);
	return array;
}

static json_t *change_object(const struct change *change)
{
	return json_pack("{sI sI sf sb}", "before", (json_int_t)change->before, "after",
			 (json_int_t)change->after, "change", change->points, "noise",
			 change->noise);
}

static json_t *diff_object(const struct profile *profile, const struct format_options *options)
{
	json_t *array = json_array();
	struct diff diff;

	diff_build(&diff, options->before, profile, options->absolute);
	if (options->by_total)
		diff_sort_by_total(&diff);
	vec_for_each(&diff.rows, row) {
		json_t *object;

		if (options->rows && json_array_size(array) == options->rows)
			break;
		object = frame_object(row->frame, row->frame->first_line);
		json_object_set_new(object, "own", change_object(&row->own));
		json_object_set_new(object, "total", change_object(&row->total));
		json_array_append_new(array, object);
	}
	diff_release(&diff);
	return json_pack("{so so sb so}", "before", about_object(options->before), "after",
			 about_object(profile), "absolute", options->absolute, "functions", array);
}

static int table_json_write(const struct profile *profile, const struct format_options *options,
			    FILE *out, struct error *error)
{
	json_t *root = options->before ? diff_object(profile, options) : about_object(profile);

	if (!options->before) {
		json_object_set_new(root, "functions", ranking_array(profile, options, false));
		json_object_set_new(root, "lines", ranking_array(profile, options, true));
	}
	json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putc('\n', out);
	json_decref(root);
	return 0;
}

const struct format_ops format_json = {
	.name = "json",
	.to_stdout = true,
	.compares = true,
	.write = table_json_write,
};
