#include "aggregate/copier.h"

#include <string.h>

#define UNSEEN UINT32_MAX

struct copier {
	const struct profile *from;
	struct profile *to;
	relabel_fn *relabel;
	const void *context;

	uint32_t *frames, *labels, *entries, *links; /* the ids in `to`, by those in `from` */
	VEC(uint32_t) stack;
};

static uint32_t *unseen_ids(size_t count)
{
	return memset(xreallocarray(NULL, count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

static uint32_t keep_labels(const void *context, const struct labels *labels, struct profile *to)
{
	return profile_put_labels(to, labels);
}

struct copier *copier_new(const struct profile *from, struct profile *to, relabel_fn *relabel,
			  const void *context)
{
	struct copier *copier = xmalloc(sizeof(*copier));

	*copier = (struct copier){
		.from = from,
		.to = to,
		.relabel = relabel ?: keep_labels,
		.context = context,
		.frames = unseen_ids(profile_frame_count(from)),
		.labels = unseen_ids(profile_labels_count(from)),
		.entries = unseen_ids(profile_entry_count(from)),
		.links = xcalloc(profile_link_count(from) + 1, sizeof(uint32_t)),
	};
	return copier;
}

void copier_free(struct copier *copier)
{
	free(copier->frames);
	free(copier->labels);
	free(copier->entries);
	free(copier->links);
	vec_release(&copier->stack);
	free(copier);
}

/* Turns the ids into those of `to`, unless the labels are left out. */
static bool translate(struct copier *copier, const uint32_t **frames, uint32_t depth,
		      uint32_t *labels)
{
	if (copier->labels[*labels] == UNSEEN)
		copier->labels[*labels] = copier->relabel(
			copier->context, profile_labels(copier->from, *labels), copier->to);
	*labels = copier->labels[*labels];
	if (*labels == COPIER_LEFT_OUT)
		return false;

	vec_reserve(&copier->stack, depth);
	for (uint32_t i = 0; i < depth; i++) {
		uint32_t id = (*frames)[i];

		if (copier->frames[id] == UNSEEN)
			copier->frames[id] =
				profile_put_frame(copier->to, profile_frame(copier->from, id));
		copier->stack.items[i] = copier->frames[id];
	}
	*frames = copier->stack.items;
	return true;
}

void copier_add_entry(struct copier *copier, size_t id, uint64_t count)
{
	struct profile_entry entry = *profile_entry(copier->from, id);

	entry.count = count;
	if (count && translate(copier, &entry.frames, entry.depth, &entry.labels))
		copier->entries[id] = profile_put_entry(copier->to, &entry);
}

void copier_add_link(struct copier *copier, uint32_t id, uint64_t count)
{
	struct profile_link link = *profile_link(copier->from, id);

	link.entry = copier->entries[link.entry];
	link.count = count;
	if (link.entry != UNSEEN)
		copier->links[id] = profile_put_link(copier->to, &link);
}

void copier_add_tick(struct copier *copier, struct profile_tick tick)
{
	tick.entry = copier->entries[tick.entry];
	tick.link = copier->links[tick.link];
	if (tick.count && tick.entry != UNSEEN)
		profile_put_tick(copier->to, &tick);
}

void copier_add_event(struct copier *copier, struct profile_event event)
{
	if (translate(copier, &event.frames, profile_event_frame_count(&event), &event.labels))
		profile_put_event(copier->to, &event);
}
