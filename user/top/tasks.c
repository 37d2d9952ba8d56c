/*
 * The view by task. A task's own time is that in which it ran, and its total adds what it
 * awaits.
 */
#include "top/view.h"

/* The id of the marker of the task that was running, or -1. */
static int64_t running_task(const struct profile *profile, const struct profile_entry *entry)
{
	for (uint32_t at = 0; at < entry->depth; at++)
		if (profile_frame(profile, entry->frames[at])->marker == MARKER_TASK)
			return entry->frames[at];
	return -1;
}

static void tasks_build(const struct view_input *input, struct pane *pane)
{
	const struct profile *profile = input->profile;
	uint64_t *own = xcalloc(profile_frame_count(profile) + 1, sizeof(*own));

	for (size_t at = 0; at < profile_entry_count(profile); at++) {
		const struct profile_entry *entry = profile_entry(profile, at);
		int64_t marker = running_task(profile, entry);

		if (marker >= 0)
			own[marker] += entry->count;
	}
	for (uint32_t id = 0; id < profile_frame_count(profile); id++) {
		const struct rank *rank = input->ranking.rank_of[id];

		if (rank && rank->total && rank->frame->marker == MARKER_TASK &&
		    view_admits(pane, rank->frame))
			vec_push(&pane->rows,
				 view_row(input, rank->frame, own[id], rank->total, 0));
	}
	pane_sort(pane, 0);
	free(own);
}

const struct view view_tasks = { "Tasks", "own", tasks_build, function_columns };
