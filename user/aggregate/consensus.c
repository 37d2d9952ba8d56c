#include "aggregate/consensus.h"

#include <string.h>

#include "base/table.h"

/* All the samples that have one stack. */
struct candidate {
	const struct stack *stack;
	uint64_t weight_ns;
	const struct frame *frame; /* at the level that is being decided */
};

/* Some that stand next to each other. */
struct run {
	struct candidate *first;
	size_t count;
	uint64_t weight_ns;
};

typedef int order_fn(const void *one, const void *other);

static int by_function(const void *a, const void *b)
{
	const struct frame *one = ((const struct candidate *)a)->frame;
	const struct frame *other = ((const struct candidate *)b)->frame;

	if (one == other)
		return 0;
	return (one->first_line > other->first_line) - (one->first_line < other->first_line)
		       ?: strcmp(one->name, other->name)
		       ?: strcmp(one->file ?: "", other->file ?: "");
}

static int by_line(const void *a, const void *b)
{
	uint32_t one = ((const struct candidate *)a)->frame->line;
	uint32_t other = ((const struct candidate *)b)->frame->line;

	return (one > other) - (one < other);
}

/* Of the groups that are equal in this order, the one with the most weight. */
static struct run heaviest(struct run all, order_fn *order)
{
	struct run best = { 0 }, run = { .first = all.first };

	qsort(all.first, all.count, sizeof(*all.first), order);
	for (struct candidate *next = all.first; next < all.first + all.count; next++) {
		if (order(run.first, next))
			run = (struct run){ .first = next };
		run.count++;
		run.weight_ns += next->weight_ns;
		if (!best.count || run.first == best.first || run.weight_ns > best.weight_ns)
			best = run;
	}
	return best;
}

/* Leaves those that reach to this distance from the root. */
static void descend(struct run *run, size_t level)
{
	size_t kept = 0;

	for (size_t at = 0; at < run->count; at++) {
		struct candidate candidate = run->first[at];

		if (level >= candidate.stack->depth)
			continue;
		candidate.frame = candidate.stack->frames[candidate.stack->depth - 1 - level];
		run->first[kept++] = candidate;
	}
	run->count = kept;
}

static struct run gather(const history_sample_list *samples)
{
	struct run all = { .first = xcalloc(samples->count, sizeof(*all.first)) };
	struct table by_id = { 0 };

	vec_for_each(samples, sample) {
		uint64_t hash = hash_number(sample->stack->id);
		struct candidate *candidate = table_find(&by_id, hash, NULL, NULL);

		if (!candidate) {
			candidate = &all.first[all.count++];
			candidate->stack = &sample->stack->stack;
			table_insert(&by_id, hash, candidate);
		}
		candidate->weight_ns += sample->weight_ns;
		all.weight_ns += sample->weight_ns;
	}
	table_release(&by_id, NULL);
	return all;
}

struct stack samples_consensus(const history_sample_list *samples)
{
	const struct run all = gather(samples);
	struct stack found = { 0 };
	struct run run = all;

	for (size_t level = 0;; level++) {
		const struct stack *stack;

		descend(&run, level);
		run = heaviest(run, by_function);
		if (!run.count || (level && 2 * run.weight_ns < all.weight_ns))
			break;
		run = heaviest(run, by_line);
		stack = run.first->stack;
		found = (struct stack){ stack->frames + stack->depth - 1 - level, level + 1 };
	}
	free(all.first);
	return found;
}
