#include "aggregate/links.h"

#include <string.h>

#include "aggregate/copier.h"

bool label_is_link(const char *key)
{
	return !strcmp(key, LABEL_TRACE_ID) || !strcmp(key, LABEL_SPAN_ID);
}

static uint32_t put_link_as_entry(struct profile *to, const struct profile *from, uint32_t id)
{
	const struct profile_link *link = profile_link(from, id);
	struct profile_entry entry = *profile_entry(from, link->entry);
	uint32_t *frames = xcalloc(entry.depth, sizeof(*frames));
	struct span_texts texts = span_format(&link->span);
	struct labels labels = { 0 };

	for (uint32_t at = 0; at < entry.depth; at++)
		frames[at] = profile_put_frame(to, profile_frame(from, entry.frames[at]));
	labels_set_all(&labels, profile_labels(from, entry.labels));
	labels_set_text(&labels, LABEL_TRACE_ID, texts.trace);
	labels_set_text(&labels, LABEL_SPAN_ID, texts.span);
	id = profile_put_entry(to, &(struct profile_entry){ frames, entry.depth,
							    profile_put_labels(to, &labels),
							    link->count });
	labels_release(&labels);
	free(frames);
	return id;
}

struct profile *profile_label_links(const struct profile *from)
{
	struct copier *copier;
	struct profile *to;
	uint32_t *entries; /* by link */

	if (!profile_link_count(from))
		return NULL;
	to = profile_new(&(struct profile_options){ .timeline = true });
	copier = copier_new(from, to, NULL, NULL);
	entries = xcalloc(profile_link_count(from) + 1, sizeof(*entries));
	profile_info_copy(profile_info(to), profile_about(from));
	for (size_t id = 0; id < profile_entry_count(from); id++)
		copier_add_entry(copier, id, profile_unlinked(from, id));
	for (uint32_t id = 1; id <= profile_link_count(from); id++)
		entries[id] = put_link_as_entry(to, from, id);
	for (size_t at = 0; at < profile_tick_count(from); at++) {
		const struct profile_tick *tick = profile_tick(from, at);

		if (tick->link)
			profile_put_tick(to,
					 &(struct profile_tick){ tick->time_ns, entries[tick->link],
								 tick->count, 0 });
		else
			copier_add_tick(copier, *tick);
	}
	for (size_t at = 0; at < profile_event_count(from); at++)
		copier_add_event(copier, *profile_event(from, at));
	copier_free(copier);
	free(entries);
	return to;
}
