#include "source/recent.h"

#include "aggregate/profile.h"
#include "base/clock.h"
#include "model/stack.h"

#define PAGE_NOTES 16384
#define SELECTION_MAX 1024

/* Samples come from several CPUs, and so only roughly in order. */
#define DISORDER_NS (5 * NS_PER_MS)

struct note {
	struct glimpse glimpse; /* without its stack */
	uint32_t entry;
};

/* When a page is full it becomes the older one, and the one that was is forgotten. */
struct page {
	struct profile *stacks;
	VEC(struct note) notes;
};

struct recent {
	struct page pages[2];
	VEC(uint32_t) ids;
};

struct recent *recent_new(void)
{
	return xcalloc(1, sizeof(struct recent));
}

static void page_release(struct page *page)
{
	if (page->stacks)
		profile_free(page->stacks);
	vec_release(&page->notes);
}

void recent_free(struct recent *recent)
{
	if (!recent)
		return;
	page_release(&recent->pages[0]);
	page_release(&recent->pages[1]);
	vec_release(&recent->ids);
	free(recent);
}

void recent_add(struct recent *recent, const struct glimpse *glimpse)
{
	struct page *page = &recent->pages[0];
	struct profile_entry entry = { .depth = glimpse->stack.depth, .count = 1 };

	if (!entry.depth)
		return;
	if (!page->stacks || page->notes.count == PAGE_NOTES) {
		page_release(&recent->pages[1]);
		recent->pages[1] = *page;
		*page = (struct page){ .stacks = profile_new(NULL) };
	}
	vec_reserve(&recent->ids, entry.depth);
	for (size_t at = 0; at < entry.depth; at++)
		recent->ids.items[at] = profile_put_frame(page->stacks, glimpse->stack.frames[at]);
	entry.frames = recent->ids.items;
	entry.labels = profile_put_labels(page->stacks, &(struct labels){ 0 });
	vec_push(&page->notes, (struct note){ *glimpse, profile_put_entry(page->stacks, &entry) });
}

static bool glimpse_cut(struct glimpse *glimpse, const struct recent_query *query)
{
	uint64_t start = MAX(glimpse->start_ns, query->start_ns);
	uint64_t end = MIN(glimpse->end_ns, query->end_ns);
	uint64_t length = glimpse->end_ns - glimpse->start_ns;

	if (glimpse->pid != query->pid || start > end || (length && start == end) ||
	    !(query->tid ? glimpse->tid == query->tid : glimpse->holds_gil))
		return false;
	if (length)
		glimpse->weight_ns = (double)glimpse->weight_ns * (double)(end - start) / length;
	glimpse->start_ns = start;
	glimpse->end_ns = end;
	return true;
}

static struct stack page_stack(const struct page *page, uint32_t id)
{
	const struct profile_entry *entry = profile_entry(page->stacks, id);
	struct stack stack = { xcalloc(entry->depth, sizeof(struct frame *)), entry->depth };

	for (size_t at = 0; at < entry->depth; at++)
		stack.frames[at] = (struct frame *)profile_frame(page->stacks, entry->frames[at]);
	return stack;
}

static int by_end(const void *a, const void *b)
{
	const struct glimpse *one = a, *other = b;

	return (one->end_ns > other->end_ns) - (one->end_ns < other->end_ns);
}

glimpse_list recent_select(const struct recent *recent, const struct recent_query *query)
{
	glimpse_list found = { 0 };

	for (const struct page *page = recent->pages; page < recent->pages + 2; page++) {
		for (size_t at = page->notes.count; at && found.count < SELECTION_MAX; at--) {
			const struct note *note = &page->notes.items[at - 1];
			struct glimpse glimpse = note->glimpse;

			if (glimpse.end_ns + DISORDER_NS < query->start_ns && !glimpse.reason)
				break;
			if (!glimpse_cut(&glimpse, query))
				continue;
			glimpse.stack = page_stack(page, note->entry);
			vec_push(&found, glimpse);
		}
	}
	vec_sort(&found, by_end);
	return found;
}

void glimpses_release(glimpse_list *glimpses)
{
	vec_for_each(glimpses, glimpse)
		free(glimpse->stack.frames);
	vec_release(glimpses);
}

void glimpses_filter(glimpse_list *glimpses, bool (*keep)(const struct glimpse *, const void *),
		     const void *context)
{
	size_t kept = 0;

	vec_for_each(glimpses, glimpse) {
		if (keep(glimpse, context))
			glimpses->items[kept++] = *glimpse;
		else
			free(glimpse->stack.frames);
	}
	glimpses->count = kept;
}

/* A frame at some distance from the root: that very line, or any of its function. */
struct step {
	size_t level;
	const struct frame *frame;
	bool by_line;
};

static const struct frame *frame_at(const struct glimpse *glimpse, size_t level)
{
	const struct stack *stack = &glimpse->stack;

	return level < stack->depth ? stack->frames[stack->depth - 1 - level] : NULL;
}

static bool takes_step(const struct glimpse *glimpse, const void *context)
{
	const struct step *step = context;
	const struct frame *frame = frame_at(glimpse, step->level);

	return frame && frame_same_function(frame, step->frame) &&
	       (!step->by_line || frame->line == step->frame->line);
}

/* Sets the step's frame to the heaviest at its level, and returns that weight. */
static uint64_t step_choose(const glimpse_list *glimpses, struct step *step)
{
	struct step trial = *step;
	uint64_t most = 0;

	step->frame = NULL;
	vec_for_each(glimpses, candidate) {
		uint64_t weight = 0;

		trial.frame = frame_at(candidate, step->level);
		if (!trial.frame || (step->frame && takes_step(candidate, step)))
			continue;
		vec_for_each(glimpses, glimpse)
			weight += takes_step(glimpse, &trial) ? glimpse->weight_ns : 0;
		if (weight > most || !step->frame) {
			most = weight;
			step->frame = trial.frame;
		}
	}
	return most;
}

struct stack glimpses_consensus(glimpse_list *glimpses)
{
	const struct stack *witness;
	uint64_t total = 0;
	size_t level;

	vec_for_each(glimpses, glimpse)
		total += glimpse->weight_ns;
	for (level = 0;; level++) {
		struct step step = { .level = level };
		uint64_t weight = step_choose(glimpses, &step);

		if (!step.frame || (level && 2 * weight < total))
			break;
		glimpses_filter(glimpses, takes_step, &step);
		step.by_line = true;
		step_choose(glimpses, &step);
		glimpses_filter(glimpses, takes_step, &step);
	}
	if (!level)
		return (struct stack){ 0 };
	witness = &glimpses->items[0].stack;
	return stack_copy(&(struct stack){ witness->frames + witness->depth - level, level });
}
