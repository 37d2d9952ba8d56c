#include "aggregate/ranking.h"

#include <string.h>

static const char *shown_file(const struct frame *frame)
{
	return frame->file && frame->kind != FRAME_KERNEL ? frame->file : "";
}

static int function_order(const struct frame *a, const struct frame *b)
{
	int order = strcmp(a->name, b->name) ?: strcmp(shown_file(a), shown_file(b));

	return order ? order : (a->kind == FRAME_KERNEL) - (b->kind == FRAME_KERNEL);
}

int frame_order(const struct frame *a, const struct frame *b)
{
	return function_order(a, b) ?: (a->line > b->line) - (a->line < b->line);
}

static bool function_matches(const void *item, const void *key)
{
	return !function_order(((const struct rank *)item)->frame, key);
}

static bool line_matches(const void *item, const void *key)
{
	return !frame_order(((const struct rank *)item)->frame, key);
}

static uint64_t rank_hash(const struct ranking *ranking, const struct frame *frame)
{
	return hash_text(frame->name,
			 hash_text(shown_file(frame), ranking->by_line ? frame->line : 0));
}

struct rank *ranking_find(const struct ranking *ranking, const struct frame *frame)
{
	return table_find(&ranking->table, rank_hash(ranking, frame),
			  ranking->by_line ? line_matches : function_matches, frame);
}

static int descending(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

static int total_compare(const void *left, const void *right)
{
	const struct rank *a = *(struct rank *const *)left, *b = *(struct rank *const *)right;

	if (a->total != b->total)
		return descending(a->total, b->total);
	return descending(a->own, b->own) ?: frame_order(a->frame, b->frame);
}

static int own_compare(const void *left, const void *right)
{
	const struct rank *a = *(struct rank *const *)left, *b = *(struct rank *const *)right;

	return descending(a->own, b->own) ?: total_compare(left, right);
}

/* A wait has no line, and neither has a native thread, so each goes to the line that it is for. */
static uint32_t line_charged(const struct profile *profile, const struct profile_entry *entry)
{
	enum marker leaf = profile_frame(profile, entry->frames[0])->marker;

	for (uint32_t at = 0;
	     (leaf == MARKER_WAIT || leaf == MARKER_NATIVE_THREAD) && at < entry->depth; at++)
		if (profile_frame(profile, entry->frames[at])->kind == FRAME_PYTHON)
			return entry->frames[at];
	return entry->frames[0];
}

void ranking_build(struct ranking *ranking, const struct profile *profile, bool by_line)
{
	struct rank *rank;

	*ranking = (struct ranking){ .by_line = by_line };
	ranking->rank_of = xcalloc(profile_frame_count(profile), sizeof(*ranking->rank_of));
	for (size_t i = 0; i < profile_frame_count(profile); i++) {
		const struct frame *frame = profile_frame(profile, i);

		rank = ranking_find(ranking, frame);
		if (!rank) {
			rank = xmemdup(&(struct rank){ .frame = frame }, sizeof(*rank));
			table_insert(&ranking->table, rank_hash(ranking, frame), rank);
		}
		ranking->rank_of[i] = rank;
	}
	for (size_t i = 0; i < profile_entry_count(profile); i++) {
		const struct profile_entry *entry = profile_entry(profile, i);

		ranking->rank_of[by_line ? line_charged(profile, entry) : entry->frames[0]]->own +=
			entry->count;
		for (uint32_t at = 0; at < entry->depth; at++) {
			rank = ranking->rank_of[entry->frames[at]];
			if (rank->last_seen != i + 1)
				rank->total += entry->count;
			rank->last_seen = i + 1;
		}
	}
	table_for_each(&ranking->table, rank)
		if (rank->total)
			vec_push(&ranking->rows, rank);
	vec_sort(&ranking->rows, own_compare);
}

void ranking_sort_by_total(struct ranking *ranking)
{
	vec_sort(&ranking->rows, total_compare);
}

void ranking_release(struct ranking *ranking)
{
	table_release(&ranking->table, free);
	vec_release(&ranking->rows);
	free(ranking->rank_of);
}
