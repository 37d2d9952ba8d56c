#include "top/view.h"

struct row scene_row(const struct scene *scene, const struct frame *frame, uint64_t own,
		     uint64_t total, uint64_t scope)
{
	uint32_t line = scene->ranking.by_line ? frame->line : 0;
	double whole = MAX(profile_total(scene->profile), 1);

	return (struct row){
		.id = hash_text(frame->name, hash_text(frame->file, hash_number(scope) + line)),
		.frame = frame,
		.line = line,
		.own_percent = 100 * own / whole,
		.total_percent = 100 * total / whole,
		.own = own,
		.total = total,
		.period_ns = profile_about(scene->profile)->measure.period_ns,
	};
}

bool scene_admits(const struct pane *pane, const struct frame *frame)
{
	return pane_admits(pane, frame->name) || pane_admits(pane, frame->file);
}

static void functions_build(const struct scene *scene, struct pane *pane)
{
	vec_for_each(&scene->ranking.rows, rank)
		if (scene_admits(pane, (*rank)->frame))
			vec_push(&pane->rows,
				 scene_row(scene, (*rank)->frame, (*rank)->own, (*rank)->total, 0));
	pane_sort(pane, 0);
}

const struct view view_functions = { "Functions", "own", functions_build, function_columns };
