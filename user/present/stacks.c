#include "present/stacks.h"

#include <string.h>

#include "present/format.h"

struct numbered_spelling {
	char *text;
	uint32_t frame;
};

static int spelling_compare(const void *left, const void *right)
{
	const struct numbered_spelling *a = left, *b = right;

	return strcmp(a->text, b->text) ?: (a->frame > b->frame) - (a->frame < b->frame);
}

void stacks_spell(struct stacks *stacks, const struct profile *profile)
{
	size_t count = profile_frame_count(profile);
	struct numbered_spelling *all = xcalloc(count, sizeof(*all));
	const char *last = NULL;

	*stacks = (struct stacks){ .spelling_of = xcalloc(count, sizeof(uint32_t)) };
	for (size_t i = 0; i < count; i++)
		all[i] = (struct numbered_spelling){ frame_spell(profile_frame(profile, i)), i };
	qsort(all, count, sizeof(*all), spelling_compare);
	for (size_t i = 0; i < count; i++) {
		if (last && !strcmp(last, all[i].text)) {
			free(all[i].text);
		} else {
			last = all[i].text;
			vec_push(&stacks->spellings,
				 (struct spelling){ all[i].text, strlen(last),
						    profile_frame(profile, all[i].frame) });
		}
		stacks->spelling_of[all[i].frame] = stacks->spellings.count - 1;
	}
	free(all);
}

static int stack_compare(const void *left, const void *right)
{
	const struct spelled_stack *a = left, *b = right;

	for (uint32_t i = 0; i < MIN(a->depth, b->depth); i++)
		if (a->frames[i] != b->frames[i])
			return a->frames[i] < b->frames[i] ? -1 : 1;
	return (a->depth > b->depth) - (a->depth < b->depth);
}

void stacks_collect(struct stacks *stacks, const struct profile *profile)
{
	size_t slots = 0, kept = 0;
	uint32_t *slot;

	stacks_spell(stacks, profile);
	for (size_t i = 0; i < profile_entry_count(profile); i++)
		slots += profile_entry(profile, i)->depth;
	slot = stacks->slots = xcalloc(slots, sizeof(*slot));
	for (size_t i = 0; i < profile_entry_count(profile); i++) {
		const struct profile_entry *entry = profile_entry(profile, i);

		vec_push(&stacks->list, (struct spelled_stack){ slot, entry->depth, entry->count });
		for (uint32_t at = entry->depth; at--;)
			*slot++ = stacks->spelling_of[entry->frames[at]];
	}
	vec_sort(&stacks->list, stack_compare);
	vec_for_each(&stacks->list, stack) {
		if (kept && !stack_compare(&stacks->list.items[kept - 1], stack))
			stacks->list.items[kept - 1].count += stack->count;
		else
			stacks->list.items[kept++] = *stack;
	}
	stacks->list.count = kept;
}

void stacks_release(struct stacks *stacks)
{
	vec_for_each(&stacks->spellings, spelling)
		free(spelling->text);
	vec_release(&stacks->spellings);
	vec_release(&stacks->list);
	free(stacks->spelling_of);
	free(stacks->slots);
}
