#include "top/view.h"

struct row view_row(const struct view_input *input, const struct frame *frame, uint64_t own,
		    uint64_t total, uint64_t scope)
{
	uint32_t line = input->ranking.by_line ? frame->line : 0;
	double whole = MAX(profile_total(input->profile), 1);

	return (struct row){
		.id = hash_text(frame->name, hash_text(frame->file, hash_number(scope) + line)),
		.frame = frame,
		.line = line,
		.own_percent = 100 * own / whole,
		.total_percent = 100 * total / whole,
		.own = own,
		.total = total,
		.period_ns = profile_about(input->profile)->measure.period_ns,
	};
}

bool view_admits(const struct pane *pane, const struct frame *frame)
{
	return pane_admits(pane, frame->name) || pane_admits(pane, frame->file);
}

static void functions_build(const struct view_input *input, struct pane *pane)
{
	vec_for_each(&input->ranking.rows, rank)
		if (view_admits(pane, (*rank)->frame))
			vec_push(&pane->rows,
				 view_row(input, (*rank)->frame, (*rank)->own, (*rank)->total, 0));
	pane_sort(pane, 0);
}

const struct view view_functions = { "Functions", "own", functions_build, function_columns };
