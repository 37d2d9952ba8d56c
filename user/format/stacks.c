#include "format/stacks.h"

#include <string.h>

#include "format/format.h"

struct numbered_spelling {
	struct spelling spelling;
	size_t number;
};

static int spelling_compare(const void *left, const void *right)
{
	const struct numbered_spelling *a = left, *b = right;
	int order = strcmp(a->spelling.text, b->spelling.text);

	return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* The frames of `before` are numbered after those of `profile`. */
static void spell_both(struct stacks *stacks, const struct profile *profile,
		       const struct profile *before, spell_fn *spell)
{
	size_t own = profile_frame_count(profile);
	size_t count = own + (before ? profile_frame_count(before) : 0);
	struct numbered_spelling *all = xcalloc(count, sizeof(*all));
	const char *last = NULL;

	*stacks = (struct stacks){ .spelling_of = xcalloc(count, sizeof(uint32_t)) };
	for (size_t i = 0; i < count; i++) {
		const struct frame *frame =
			i < own ? profile_frame(profile, i) : profile_frame(before, i - own);
		char *text = spell(frame);

		all[i] = (struct numbered_spelling){ { text, strlen(text), frame }, i };
	}
	qsort(all, count, sizeof(*all), spelling_compare);
	for (size_t i = 0; i < count; i++) {
		if (last && !strcmp(last, all[i].spelling.text)) {
			free(all[i].spelling.text);
		} else {
			last = all[i].spelling.text;
			vec_push(&stacks->spellings, all[i].spelling);
		}
		stacks->spelling_of[all[i].number] = stacks->spellings.count - 1;
	}
	free(all);
}

void stacks_spell(struct stacks *stacks, const struct profile *profile, spell_fn *spell)
{
	spell_both(stacks, profile, NULL, spell);
}

static int stack_compare(const void *left, const void *right)
{
	const struct spelled_stack *a = left, *b = right;

	for (uint32_t i = 0; i < MIN(a->depth, b->depth); i++)
		if (a->frames[i] != b->frames[i])
			return a->frames[i] < b->frames[i] ? -1 : 1;
	return (a->depth > b->depth) - (a->depth < b->depth);
}

static size_t count_slots(const struct profile *profile)
{
	size_t slots = 0;

	for (size_t i = 0; profile && i < profile_entry_count(profile); i++)
		slots += profile_entry(profile, i)->depth;
	return slots;
}

/* Returns the next free slot. */
static uint32_t *list_entries(struct stacks *stacks, const struct profile *profile,
			      const uint32_t *spelling_of, bool is_before, uint32_t *slot)
{
	for (size_t i = 0; i < profile_entry_count(profile); i++) {
		const struct profile_entry *entry = profile_entry(profile, i);
		struct spelled_stack stack = { .frames = slot, .depth = entry->depth };

		*(is_before ? &stack.before : &stack.count) = entry->count;
		vec_push(&stacks->list, stack);
		for (uint32_t at = entry->depth; at--;)
			*slot++ = spelling_of[entry->frames[at]];
	}
	return slot;
}

void stacks_collect(struct stacks *stacks, const struct profile *profile,
		    const struct profile *before)
{
	struct spelled_stack *last = NULL;
	size_t kept = 0;
	uint32_t *slot;

	spell_both(stacks, profile, before, before ? function_spell : frame_spell);
	stacks->slots = xcalloc(count_slots(profile) + count_slots(before), sizeof(*slot));
	slot = list_entries(stacks, profile, stacks->spelling_of, false, stacks->slots);
	if (before)
		list_entries(stacks, before, stacks->spelling_of + profile_frame_count(profile),
			     true, slot);
	vec_sort(&stacks->list, stack_compare);
	vec_for_each(&stacks->list, stack) {
		if (last && !stack_compare(last, stack)) {
			last->count += stack->count;
			last->before += stack->before;
		} else {
			last = &stacks->list.items[kept++];
			*last = *stack;
		}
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
