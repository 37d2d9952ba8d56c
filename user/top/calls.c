/* The view of one function between its callers and its callees. */
#include <string.h>

#include "top/view.h"

/* Stacks are leaf first, so these are steps along one. */
enum side {
	SIDE_CALLEES = -1,
	SIDE_SUBJECT,
	SIDE_CALLERS,
};

static bool same_function(const struct frame *a, const struct frame *b)
{
	return !strcmp(a->name, b->name) && !strcmp(a->file ?: "", b->file ?: "");
}

static struct rank *neighbour_of(struct table *neighbours, const struct rank *rank)
{
	uint64_t hash = hash_number((uintptr_t)rank);
	struct rank *neighbour = table_find(neighbours, hash, NULL, NULL);

	if (!neighbour) {
		neighbour = xmemdup(&(struct rank){ .frame = rank->frame }, sizeof(*neighbour));
		table_insert(neighbours, hash, neighbour);
	}
	return neighbour;
}

/*
 * A call's total is the time that it was on the stack, and its own the time in the callee
 * itself.
 */
static void side_count(const struct view_input *input, const bool *is_subject, enum side side,
		       struct table *neighbours)
{
	for (size_t id = 0; id < profile_entry_count(input->profile); id++) {
		const struct profile_entry *entry = profile_entry(input->profile, id);

		for (long at = 0; at < entry->depth; at++) {
			long other = at + side;
			struct rank *neighbour;

			if (!is_subject[entry->frames[at]] || other < 0 || other >= entry->depth)
				continue;
			neighbour = neighbour_of(neighbours,
						 input->ranking.rank_of[entry->frames[other]]);
			if (!MIN(at, other))
				neighbour->own += entry->count;
			if (neighbour->last_seen != id + 1)
				neighbour->total += entry->count;
			neighbour->last_seen = id + 1;
		}
	}
}

static void side_build(const struct view_input *input, struct pane *pane, const bool *is_subject,
		       enum side side, const char *heading)
{
	struct table neighbours = { 0 };
	const struct rank *rank;
	size_t first;

	vec_push(&pane->rows, (struct row){ .heading = heading });
	first = pane->rows.count;
	side_count(input, is_subject, side, &neighbours);
	table_for_each(&neighbours, rank)
		if (side == SIDE_SUBJECT || view_admits(pane, rank->frame))
			vec_push(&pane->rows,
				 view_row(input, rank->frame, rank->own, rank->total, side));
	table_release(&neighbours, free);

	if (side == SIDE_SUBJECT && first == pane->rows.count)
		vec_push(&pane->rows, view_row(input, input->subject, 0, 0, side));
	pane_sort(pane, first);
	if (side == SIDE_SUBJECT)
		pane->rows.items[first].id = SUBJECT_ID;
}

static void calls_build(const struct view_input *input, struct pane *pane)
{
	bool *is_subject = xcalloc(profile_frame_count(input->profile), sizeof(*is_subject));

	for (size_t id = 0; id < profile_frame_count(input->profile); id++)
		is_subject[id] = same_function(profile_frame(input->profile, id), input->subject);
	side_build(input, pane, is_subject, SIDE_CALLERS, "Callers");
	side_build(input, pane, is_subject, SIDE_SUBJECT, "This function");
	side_build(input, pane, is_subject, SIDE_CALLEES, "Callees");
	free(is_subject);
}

const struct view view_calls = { "Calls", "total", calls_build, function_columns };
