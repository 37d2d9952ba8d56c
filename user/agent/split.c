#include "agent/split.h"

#include <string.h>

#include "base/table.h"
#include "format/otlp.h"

/* These are upper bounds on what each takes in pprof, apart from its strings. */
#define SAMPLE_BYTES 32
#define FRAME_ID_BYTES 3
#define LABEL_BYTES 16
#define FRAME_BYTES 64
#define LINK_BYTES (2 * LABEL_BYTES + 52) /* with its two ids in hexadecimal */

/* Counts the bytes of the part that is being filled. Each profile in it has its own tables. */
struct meter {
	const struct profile *window;
	uint32_t profile;		 /* from 1 */
	uint32_t *frames_in, *labels_in; /* by id: the last profile that has them */
};

/* Groups are numbered in the order of first sight. */
static uint32_t group_of(const struct profile *window, const struct profile_entry *entry,
			 struct table *groups)
{
	char *key = xasprintf("%d%s", profile_entry_waits(window, entry),
			      labels_service(profile_labels(window, entry->labels)));
	uint32_t group = table_intern(groups, key, strlen(key))->index;

	free(key);
	return group;
}

static int pid_of(const struct profile *window, uint32_t labels)
{
	const struct label *pid = labels_find(profile_labels(window, labels), LABEL_PID);

	return pid ? pid->number : 0;
}

static int item_compare(const void *left, const void *right)
{
	const struct split_item *a = left, *b = right;

	if (a->group != b->group)
		return a->group < b->group ? -1 : 1;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	if (a->is_event != b->is_event)
		return a->is_event - b->is_event;
	if (a->id != b->id)
		return a->id < b->id ? -1 : 1;
	return (a->link > b->link) - (a->link < b->link);
}

uint64_t split_item_count(const struct profile *window, const struct split_item *item)
{
	return item->link ? profile_link(window, item->link)->count
			  : profile_unlinked(window, item->id);
}

void split_item_copy(const struct profile *window, const struct split_item *item,
		     struct copier *copier)
{
	if (item->is_event) {
		copier_add_event(copier, *profile_event(window, item->id));
		return;
	}
	copier_add_entry(copier, item->id, split_item_count(window, item));
	if (item->link)
		copier_add_link(copier, item->link, split_item_count(window, item));
}

/* `groups` is NULL unless the parts go by service. */
static void list_samples(struct split *split, struct split_item item, struct table *groups)
{
	const struct profile_entry *entry = profile_entry(split->window, item.id);

	if (!split_item_count(split->window, &item))
		return;
	if (groups)
		item.group = group_of(split->window, entry, groups);
	else
		item.pid = pid_of(split->window, entry->labels);
	vec_push(&split->items, item);
}

static void list_items(struct split *split, bool by_service)
{
	const struct profile *window = split->window;
	struct table groups = { 0 };

	for (uint32_t id = 0; id < profile_entry_count(window); id++)
		list_samples(split, (struct split_item){ .id = id }, by_service ? &groups : NULL);
	for (uint32_t id = 1; id <= profile_link_count(window); id++)
		list_samples(
			split,
			(struct split_item){ .id = profile_link(window, id)->entry, .link = id },
			by_service ? &groups : NULL);
	for (uint32_t id = 0; !by_service && id < profile_event_count(window); id++)
		if (otlp_carries(profile_event(window, id)->kind))
			vec_push(&split->items,
				 (struct split_item){
					 0, pid_of(window, profile_event(window, id)->labels), true,
					 id, 0 });
	vec_sort(&split->items, item_compare);
	table_release(&groups, free);
}

static size_t length_of(const char *text)
{
	return text ? strlen(text) : 0;
}

static bool is_new(const struct meter *meter, uint32_t *last_in)
{
	bool seen = *last_in == meter->profile;

	*last_in = meter->profile;
	return !seen;
}

static size_t meter_stack(struct meter *meter, const uint32_t *frames, uint32_t depth)
{
	size_t bytes = (size_t)depth * FRAME_ID_BYTES;

	for (uint32_t i = 0; i < depth; i++) {
		const struct frame *frame = profile_frame(meter->window, frames[i]);

		if (is_new(meter, &meter->frames_in[frames[i]]))
			bytes += FRAME_BYTES + length_of(frame->name) +
				 length_of(frame->path ?: frame->file) + length_of(frame->build_id);
	}
	return bytes;
}

static size_t meter_labels(struct meter *meter, uint32_t id)
{
	const struct labels *labels = profile_labels(meter->window, id);
	size_t bytes = labels->list.count * LABEL_BYTES;

	if (is_new(meter, &meter->labels_in[id]))
		vec_for_each(&labels->list, label)
			bytes += length_of(label->key) + length_of(label->text);
	return bytes;
}

static size_t meter_item(struct meter *meter, const struct split_item *item)
{
	const struct profile_event *event =
		item->is_event ? profile_event(meter->window, item->id) : NULL;
	const struct profile_entry *entry =
		item->is_event ? NULL : profile_entry(meter->window, item->id);

	if (item->is_event)
		return SAMPLE_BYTES + meter_stack(meter, event->frames, event->depth) +
		       meter_labels(meter, event->labels);
	return SAMPLE_BYTES + meter_stack(meter, entry->frames, entry->depth) +
	       meter_labels(meter, entry->labels) + (item->link ? LINK_BYTES : 0);
}

/* Takes as many of `count` items as fit, and at least one. */
static struct split_part fill_part(struct meter *meter, const struct split_item *items,
				   size_t count, size_t bytes_max)
{
	size_t bytes = 0, taken = 0;

	for (; taken < MIN(count, SPLIT_SAMPLES_MAX) && items[taken].group == items->group;
	     taken++) {
		if (!taken || items[taken].pid != items[taken - 1].pid)
			meter->profile++;
		bytes += meter_item(meter, &items[taken]);
		if (taken && bytes > bytes_max)
			break;
	}
	return (struct split_part){ items, taken };
}

struct split split_window(const struct profile *window, const struct split_rules *rules)
{
	struct split split = { .window = window };
	struct meter meter = {
		.window = window,
		.frames_in = xcalloc(profile_frame_count(window), sizeof(uint32_t)),
		.labels_in = xcalloc(profile_labels_count(window), sizeof(uint32_t)),
	};

	list_items(&split, rules->by_service);
	for (size_t at = 0; at < split.items.count;) {
		struct split_part part = fill_part(&meter, split.items.items + at,
						   split.items.count - at, rules->bytes_max);

		vec_push(&split.parts, part);
		at += part.count;
	}
	free(meter.frames_in);
	free(meter.labels_in);
	return split;
}

void split_release(struct split *split)
{
	vec_release(&split->items);
	vec_release(&split->parts);
}
