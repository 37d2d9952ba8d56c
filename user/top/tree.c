/* The view of the call tree. It splits the stacks level by level, and only as far as is shown. */
#include "top/view.h"

/* A branch with a smaller share is left out, unless it is what a filter looks for. */
#define PERCENT_MIN 0.1
#define ROWS_MAX 20000

/* The stacks that agree in their outermost `depth` frames. */
struct branch {
	struct row row; /* first, so that branches sort as rows do */
	const struct profile_entry **stacks;
	size_t count;
	uint32_t depth;
};

typedef VEC(struct branch) branch_list;

struct level {
	const struct view_input *input;
	uint32_t depth;
};

/* The function of a stack at this level, or NULL where the stack ends above it. */
static const struct rank *level_rank(const struct level *level, const struct profile_entry *stack)
{
	if (level->depth >= stack->depth)
		return NULL;
	return level->input->ranking.rank_of[stack->frames[stack->depth - 1 - level->depth]];
}

static int level_compare(const void *left, const void *right, void *level)
{
	uintptr_t a = (uintptr_t)level_rank(level, *(const struct profile_entry *const *)left);
	uintptr_t b = (uintptr_t)level_rank(level, *(const struct profile_entry *const *)right);

	return (a > b) - (a < b);
}

static void branch_split(const struct view_input *input, const struct pane *pane,
			 const struct branch *parent, branch_list *children)
{
	const struct profile_entry **stacks = parent->stacks, **end = stacks + parent->count;
	struct level level = { input, parent->depth };

	qsort_r(stacks, parent->count, sizeof(*stacks), level_compare, &level);
	while (stacks < end) {
		const struct rank *rank = level_rank(&level, *stacks);
		struct branch child = { .stacks = stacks, .depth = parent->depth + 1 };
		uint64_t own = 0, total = 0;

		for (; stacks < end && level_rank(&level, *stacks) == rank; stacks++) {
			total += (*stacks)->count;
			own += (*stacks)->depth == child.depth ? (*stacks)->count : 0;
		}
		if (!rank)
			continue;
		child.count = stacks - child.stacks;
		child.row = view_row(input, rank->frame, own, total, parent->row.id);
		if (child.row.total_percent >= PERCENT_MIN || *pane->filter)
			vec_push(children, child);
	}
}

/* Puts the children on `pending` so that the first of them comes off first. */
static void branch_open(const struct view_input *input, struct pane *pane,
			const struct branch *parent, branch_list *pending)
{
	size_t first = pending->count, count;
	struct branch *children;

	branch_split(input, pane, parent, pending);
	count = pending->count - first;
	if (!count)
		return;
	children = pending->items + first;
	qsort_r(children, count, sizeof(*children), pane_compare, pane);
	for (size_t i = 0; i < count; i++) {
		struct indent indent = parent->row.indent;

		indent.forks = count > 1;
		if (indent.forks) {
			indent.level++;
			indent.rails = indent.rails << 1 | (i + 1 < count);
		}
		children[i].row.indent = indent;
	}
	for (size_t i = 0; i < count / 2; i++) {
		struct branch swapped = children[i];

		children[i] = children[count - 1 - i];
		children[count - 1 - i] = swapped;
	}
}

/* The stacks that pass through a frame which the filter admits. */
static struct branch trunk_of(const struct view_input *input, const struct pane *pane)
{
	const struct profile *profile = input->profile;
	bool *admitted = xcalloc(profile_frame_count(profile), sizeof(*admitted));
	struct branch trunk = { .stacks = xcalloc(profile_entry_count(profile), sizeof(void *)) };

	for (size_t id = 0; id < profile_frame_count(profile); id++)
		admitted[id] = view_admits(pane, profile_frame(profile, id));
	for (size_t id = 0; id < profile_entry_count(profile); id++) {
		const struct profile_entry *entry = profile_entry(profile, id);
		uint32_t at = 0;

		while (at < entry->depth && !admitted[entry->frames[at]])
			at++;
		if (at < entry->depth)
			trunk.stacks[trunk.count++] = entry;
	}
	free(admitted);
	return trunk;
}

static void tree_build(const struct view_input *input, struct pane *pane)
{
	struct branch trunk = trunk_of(input, pane);
	branch_list pending = { 0 };

	branch_open(input, pane, &trunk, &pending);
	while (pending.count && pane->rows.count < ROWS_MAX) {
		struct branch branch = pending.items[--pending.count];

		branch.row.indent.folded = branch.row.total > branch.row.own &&
					   table_find(input->folded, branch.row.id, NULL, NULL);
		vec_push(&pane->rows, branch.row);
		if (!branch.row.indent.folded)
			branch_open(input, pane, &branch, &pending);
	}
	if (pending.count)
		vec_push(&pane->rows, (struct row){ .heading = "There is more: fold or filter." });
	vec_release(&pending);
	free(trunk.stacks);
}

const struct view view_tree = { "Call tree", "total", tree_build, function_columns };
