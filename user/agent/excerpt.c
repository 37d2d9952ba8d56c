#include "agent/excerpt.h"

#include <string.h>

#include "present/format.h"
#include "present/otlp.h"

#define LEFT_OUT UINT32_MAX

/* The maps hold an id in `to` plus one, or 0 until that is needed. */
struct copy {
	const struct profile *from;
	struct profile *to;
	const struct excerpt *excerpt;
	uint32_t *frames, *labels;
	VEC(uint32_t) stack;
};

const char *labels_service(const struct labels *labels)
{
	const struct label *label = labels_find(labels, LABEL_SERVICE);

	return label && label->text ? label->text : "unknown";
}

bool profile_entry_waits(const struct profile *profile, const struct profile_entry *entry)
{
	return frame_is_wait(profile_frame(profile, entry->frames[0]));
}

static uint32_t copy_labels(struct copy *copy, const struct labels *labels)
{
	const struct excerpt *excerpt = copy->excerpt;
	struct labels stamped = { 0 };
	uint32_t id;

	if (excerpt->service && strcmp(excerpt->service, labels_service(labels)))
		return LEFT_OUT;
	labels_set_all(&stamped, labels);
	if (excerpt->stamp)
		labels_set_all(&stamped, excerpt->stamp);
	id = profile_put_labels(copy->to, &stamped);
	labels_release(&stamped);
	return id + 1;
}

/* Turns the ids into those of the copy, unless the labels are not wanted. */
static bool copy_stack(struct copy *copy, const uint32_t **frames, uint32_t depth, uint32_t *labels)
{
	if (!copy->labels[*labels])
		copy->labels[*labels] = copy_labels(copy, profile_labels(copy->from, *labels));
	if (copy->labels[*labels] == LEFT_OUT)
		return false;
	*labels = copy->labels[*labels] - 1;
	copy->stack.count = 0;
	for (uint32_t i = 0; i < depth; i++) {
		uint32_t id = (*frames)[i];

		if (!copy->frames[id])
			copy->frames[id] =
				profile_put_frame(copy->to, profile_frame(copy->from, id)) + 1;
		vec_push(&copy->stack, copy->frames[id] - 1);
	}
	*frames = copy->stack.items;
	return true;
}

static void copy_timeline(struct copy *copy, const uint32_t *entries)
{
	for (size_t i = 0; i < profile_tick_count(copy->from); i++) {
		struct profile_tick tick = *profile_tick(copy->from, i);

		if ((tick.entry = entries[tick.entry]) != LEFT_OUT)
			profile_put_tick(copy->to, &tick);
	}
	for (size_t i = 0; i < profile_event_count(copy->from); i++) {
		struct profile_event event = *profile_event(copy->from, i);

		if (copy_stack(copy, &event.frames, event.depth, &event.labels))
			profile_put_event(copy->to, &event);
	}
}

struct profile *profile_excerpt(const struct profile *from, const struct excerpt *excerpt)
{
	struct copy copy = {
		.from = from,
		.to = profile_new(&(struct profile_options){ .timeline = excerpt->timeline }),
		.excerpt = excerpt,
		.frames = xcalloc(profile_frame_count(from), sizeof(*copy.frames)),
		.labels = xcalloc(profile_labels_count(from), sizeof(*copy.labels)),
	};
	uint32_t *entries = xcalloc(profile_entry_count(from), sizeof(*entries));
	struct profile_info *info = profile_info(copy.to);

	profile_info_copy(info, profile_about(from));
	if (excerpt->state == STATE_RUNNING)
		info->mode = MODE_CPU;
	else if (excerpt->state == STATE_WAITING && info->mode != MODE_GIL)
		info->mode = MODE_OFFCPU;
	for (size_t i = 0; i < profile_entry_count(from); i++) {
		struct profile_entry entry = *profile_entry(from, i);
		enum thread_state other =
			profile_entry_waits(from, &entry) ? STATE_RUNNING : STATE_WAITING;

		entries[i] = LEFT_OUT;
		if (excerpt->state != other &&
		    copy_stack(&copy, &entry.frames, entry.depth, &entry.labels))
			entries[i] = profile_put_entry(copy.to, &entry);
	}
	if (excerpt->timeline)
		copy_timeline(&copy, entries);
	free(entries);
	free(copy.frames);
	free(copy.labels);
	vec_release(&copy.stack);
	return copy.to;
}

char *profile_excerpt_pprof(const struct profile *from, const struct excerpt *excerpt, size_t *size)
{
	struct profile *part = profile_excerpt(from, excerpt);
	char *bytes = NULL;
	FILE *out = open_memstream(&bytes, size);

	/* Not format_write(): what is stored or sent keeps its stacks as they were sampled. */
	profile_sort_timeline(part);
	format_pprof.write(part, &(struct format_options){ 0 }, out, &(struct error){ 0 });
	fclose(out);
	profile_free(part);
	return bytes;
}
