#include "aggregate/profile.h"

#include <malloc.h>
#include <string.h>

#include "aggregate/serial_cache.h"
#include "base/table.h"

struct stored_entry {
	struct profile_entry entry;
	uint64_t linked;
	uint32_t id;
	uint32_t frames[];
};

struct stored_link {
	struct profile_link link;
	uint32_t id;
};

struct stored_frame {
	struct frame *frame;
	uint32_t id;
};

struct stored_labels {
	struct labels labels;
	uint32_t id;
};

struct profile {
	struct profile_options options;
	struct profile_info info;
	uint64_t total, timed_total, overflow;
	size_t slots, text_size;
	size_t ticks_put;

	VEC(struct frame *) frames;
	VEC(struct labels *) labels;
	VEC(struct stored_entry *) entries;
	VEC(struct stored_link *) links;
	struct table frame_table, labels_table, entry_table, link_table;
	struct serial_cache ids; /* of the frames and labels of samples */

	VEC(struct profile_tick) ticks;
	VEC(struct profile_event) events;
	VEC(uint32_t) idle_labels; /* by id: 1 + that of the same set with LABEL_IDLE, or 0 */
	VEC(uint32_t) scratch;
	struct table shares; /* by pid: a double, for how much of the profile it has filled */
};

struct profile *profile_new(const struct profile_options *options)
{
	struct profile *profile = xcalloc(1, sizeof(*profile));

	if (options)
		profile->options = *options;
	if (!profile->options.stacks_max || profile->options.stacks_max > PROFILE_STACKS_MAX)
		profile->options.stacks_max = PROFILE_STACKS_MAX;
	return profile;
}

static void frame_free(void *stored)
{
	free(((struct stored_frame *)stored)->frame);
	free(stored);
}

static void labels_free(void *labels)
{
	labels_release(labels);
	free(labels);
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	table_release(&profile->frame_table, frame_free);
	table_release(&profile->labels_table, labels_free);
	table_release(&profile->entry_table, NULL);
	table_release(&profile->link_table, free);
	table_release(&profile->shares, free);
	vec_for_each(&profile->entries, entry)
		free(*entry);
	vec_for_each(&profile->events, event) {
		free((void *)event->frames);
		free((void *)event->threads);
		labels_release(&event->attributes);
	}
	serial_cache_release(&profile->ids);
	vec_release(&profile->frames);
	vec_release(&profile->labels);
	vec_release(&profile->entries);
	vec_release(&profile->links);
	vec_release(&profile->ticks);
	vec_release(&profile->events);
	vec_release(&profile->idle_labels);
	vec_release(&profile->scratch);
	free(profile->info.title);
	free(profile->info.tally);
	free(profile);
}

static bool frame_matches(const void *item, const void *key)
{
	return frame_equal(((const struct stored_frame *)item)->frame, key);
}

uint32_t profile_put_frame(struct profile *profile, const struct frame *frame)
{
	for (;; frame = &frame_truncated) {
		uint64_t hash = frame_hash(frame);
		struct stored_frame *own =
			table_find(&profile->frame_table, hash, frame_matches, frame);

		if (own)
			return own->id;
		if ((profile->frames.count >= PROFILE_FRAMES_MAX ||
		     profile->text_size >= PROFILE_TEXT_MAX) &&
		    frame != &frame_truncated)
			continue;
		own = xmalloc(sizeof(*own));
		*own = (struct stored_frame){ frame_copy(frame), profile->frames.count };
		profile->text_size += malloc_usable_size(own->frame);
		vec_push(&profile->frames, own->frame);
		table_insert(&profile->frame_table, hash, own);
		return own->id;
	}
}

static bool labels_match(const void *item, const void *key)
{
	return labels_equal(item, key);
}

uint32_t profile_put_labels(struct profile *profile, const struct labels *labels)
{
	static const struct labels none;

	for (labels = labels ? labels : &none;; labels = &none) {
		uint64_t hash = labels_hash(labels);
		struct stored_labels *own =
			table_find(&profile->labels_table, hash, labels_match, labels);

		if (own)
			return own->id;
		if ((profile->labels.count >= PROFILE_LABELS_MAX ||
		     profile->text_size >= PROFILE_TEXT_MAX) &&
		    labels->list.count)
			continue;
		own = xcalloc(1, sizeof(*own));
		labels_set_all(&own->labels, labels);
		vec_for_each(&own->labels.list, label)
			profile->text_size += sizeof(*label) + malloc_usable_size(label->key) +
					      malloc_usable_size(label->text);
		own->id = profile->labels.count;
		vec_push(&profile->labels, &own->labels);
		table_insert(&profile->labels_table, hash, own);
		return own->id;
	}
}

static bool entry_matches(const void *item, const void *key)
{
	const struct profile_entry *a = item, *b = key;

	return a->labels == b->labels && a->depth == b->depth &&
	       !memcmp(a->frames, b->frames, a->depth * sizeof(*a->frames));
}

static struct stored_entry *entry_find_or_add(struct profile *profile,
					      const struct profile_entry *entry, bool may_add)
{
	size_t size = entry->depth * sizeof(*entry->frames);
	uint64_t hash = hash_bytes(entry->frames, size, entry->labels);
	struct stored_entry *own = table_find(&profile->entry_table, hash, entry_matches, entry);

	if (own || !may_add)
		return own;
	own = xmalloc(sizeof(*own) + size);
	memcpy(own->frames, entry->frames, size);
	own->entry = (struct profile_entry){ own->frames, entry->depth, entry->labels, 0 };
	own->linked = 0;
	own->id = profile->entries.count;
	profile->slots += entry->depth;
	vec_push(&profile->entries, own);
	table_insert(&profile->entry_table, hash, own);
	return own;
}

static struct stored_entry *entry_of_marker(struct profile *profile, const struct frame *marker,
					    uint32_t labels)
{
	uint32_t frame = profile_put_frame(profile, marker);

	return entry_find_or_add(profile, &(struct profile_entry){ &frame, 1, labels, 0 }, true);
}

static uint32_t entry_count_in(struct profile *profile, const struct profile_entry *entry,
			       bool may_add)
{
	bool has_room = may_add && profile->entries.count < profile->options.stacks_max &&
			profile->slots + entry->depth <= PROFILE_SLOTS_MAX;
	struct stored_entry *own =
		entry->depth ? entry_find_or_add(profile, entry, has_room)
			     : entry_of_marker(profile, &frame_unknown, entry->labels);

	if (!own) {
		own = entry_of_marker(profile, &frame_truncated, entry->labels);
		profile->overflow += entry->count;
	}
	own->entry.count += entry->count;
	profile->total += entry->count;
	return own->id;
}

uint32_t profile_put_entry(struct profile *profile, const struct profile_entry *entry)
{
	return entry_count_in(profile, entry, true);
}

static bool link_matches(const void *item, const void *key)
{
	const struct profile_link *a = item, *b = key;

	return a->entry == b->entry && !memcmp(&a->span, &b->span, sizeof(a->span));
}

uint32_t profile_put_link(struct profile *profile, const struct profile_link *link)
{
	uint64_t hash = hash_bytes(&link->span, sizeof(link->span), link->entry);
	uint64_t count = MIN(link->count, profile_unlinked(profile, link->entry));
	struct stored_link *own = table_find(&profile->link_table, hash, link_matches, link);

	if (!count || (!own && profile->links.count == PROFILE_LINKS_MAX))
		return 0;
	if (!own) {
		own = xmalloc(sizeof(*own));
		*own = (struct stored_link){ { link->span, link->entry, 0 },
					     profile->links.count + 1 };
		vec_push(&profile->links, own);
		table_insert(&profile->link_table, hash, own);
	}
	own->link.count += count;
	profile->entries.items[link->entry]->linked += count;
	return own->id;
}

void profile_put_tick(struct profile *profile, const struct profile_tick *tick)
{
	struct profile_tick *place;

	if (!profile->options.timeline)
		return;
	if (profile->ticks.count < PROFILE_TICKS_MAX)
		vec_push(&profile->ticks, (struct profile_tick){ 0 });
	place = &profile->ticks.items[profile->ticks_put++ % PROFILE_TICKS_MAX];
	profile->timed_total += (uint64_t)tick->count - place->count;
	*place = *tick;
}

size_t profile_event_frame_count(const struct profile_event *event)
{
	size_t count = event->depth;

	for (uint32_t i = 0; i < event->thread_count; i++)
		count += event->threads[i].depth;
	return count;
}

void profile_put_event(struct profile *profile, const struct profile_event *event)
{
	size_t frames = profile_event_frame_count(event);
	struct profile_event own = *event;

	if (profile->events.count >= PROFILE_EVENTS_MAX ||
	    profile->slots + frames > PROFILE_SLOTS_MAX)
		return;
	own.frames = xmemdup(event->frames, frames * sizeof(*event->frames));
	own.threads = xmemdup(event->threads, event->thread_count * sizeof(*event->threads));
	own.attributes = (struct labels){ 0 };
	labels_set_all(&own.attributes, &event->attributes);
	profile->slots += frames;
	vec_push(&profile->events, own);
}

/* Appends the ids of its frames to the scratch list. */
static void push_stack(struct profile *profile, const struct stack *stack, bool may_add)
{
	uint32_t *ids;

	vec_reserve(&profile->scratch, profile->scratch.count + stack->depth);
	ids = profile->scratch.items + profile->scratch.count;
	profile->scratch.count += stack->depth;
	for (size_t i = 0; i < stack->depth; i++) {
		struct frame *frame = stack->frames[i];
		uintptr_t id;

		if (!serial_cache_find(&profile->ids, frame->serial, &id)) {
			frame = may_add ? frame : &frame_truncated;
			id = profile_put_frame(profile, frame);
			serial_cache_put(&profile->ids, &frame->serial, id);
		}
		ids[i] = id;
	}
}

static uint32_t labels_id(struct profile *profile, struct labels *labels)
{
	uintptr_t id;

	if (!labels)
		return profile_put_labels(profile, NULL);
	if (!serial_cache_find(&profile->ids, labels->serial, &id)) {
		id = profile_put_labels(profile, labels);
		serial_cache_put(&profile->ids, &labels->serial, id);
	}
	return id;
}

static uint32_t idle_labels_id(struct profile *profile, uint32_t id)
{
	struct labels idle = { 0 };

	while (profile->idle_labels.count <= id)
		vec_push(&profile->idle_labels, 0);
	if (!profile->idle_labels.items[id]) {
		labels_set_all(&idle, profile->labels.items[id]);
		labels_set_number(&idle, LABEL_IDLE, true);
		profile->idle_labels.items[id] = 1 + profile_put_labels(profile, &idle);
		labels_release(&idle);
	}
	return profile->idle_labels.items[id] - 1;
}

/* From 0 to 1, by the limit that is nearest. */
static double fullness(const struct profile *profile)
{
	double stacks = MAX((double)profile->entries.count / profile->options.stacks_max,
			    (double)profile->slots / PROFILE_SLOTS_MAX);
	double frames = MAX((double)profile->frames.count / PROFILE_FRAMES_MAX,
			    (double)profile->text_size / PROFILE_TEXT_MAX);

	return MAX(stacks, frames);
}

static double *share_of(struct profile *profile, const struct process *process)
{
	uint64_t hash = hash_number(process->pid);
	double *filled = table_find(&profile->shares, hash, NULL, NULL);

	if (!filled) {
		filled = xcalloc(1, sizeof(*filled));
		table_insert(&profile->shares, hash, filled);
	}
	return filled;
}

uint32_t profile_add(struct profile *profile, const struct sample *sample)
{
	double before = fullness(profile);
	bool may_add = !sample->process || before < PROFILE_CROWDED ||
		       *share_of(profile, sample->process) < PROFILE_PROCESS_SHARE_MAX;
	size_t entries = profile->entries.count;
	struct profile_entry entry = { .count = sample->count };
	struct profile_tick tick = { sample->time_ns, .count = MIN(sample->count, UINT32_MAX) };

	if (!sample->count)
		return 0;
	profile->scratch.count = 0;
	if (sample->wait)
		push_stack(profile,
			   &(struct stack){ &(struct frame *){ wait_frame(sample->wait) }, 1 },
			   true);
	push_stack(profile, &sample->stack, may_add);
	entry.frames = profile->scratch.items;
	entry.depth = profile->scratch.count;
	entry.labels = labels_id(profile, sample->labels);
	if (sample->idle)
		entry.labels = idle_labels_id(profile, entry.labels);
	tick.entry = entry_count_in(profile, &entry, may_add);
	if (span_is_set(&sample->span))
		tick.link = profile_put_link(
			profile, &(struct profile_link){ sample->span, tick.entry, sample->count });
	profile_put_tick(profile, &tick);
	if (profile->entries.count > entries && sample->process)
		*share_of(profile, sample->process) += fullness(profile) - before;
	return tick.entry;
}

void profile_add_tick(struct profile *profile, const struct profile_tick *tick)
{
	profile->entries.items[tick->entry]->entry.count += tick->count;
	profile->total += tick->count;
	profile_put_tick(profile, tick);
}

void profile_add_event(struct profile *profile, const struct thread_event *event)
{
	const struct thread_stack *others;
	size_t count = event_other_threads(event, &others);
	struct profile_thread *threads = xcalloc(count, sizeof(*threads));
	struct profile_event own = {
		.kind = event->kind,
		.time_ns = event->time_ns,
		.duration_ns = event->duration_ns,
		.depth = event->stack.depth,
		.labels = labels_id(profile, event->labels),
		.threads = threads,
		.thread_count = count,
	};

	profile->scratch.count = 0;
	push_stack(profile, &event->stack, true);
	for (size_t i = 0; i < count; i++) {
		threads[i] = (struct profile_thread){ others[i].tid, others[i].stack.depth };
		push_stack(profile, &others[i].stack, true);
	}
	own.frames = profile->scratch.items;
	event_attributes(event, &own.attributes);
	profile_put_event(profile, &own);
	labels_release(&own.attributes);
	free(threads);
}

static int tick_compare(const void *left, const void *right)
{
	const struct profile_tick *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static int event_compare(const void *left, const void *right)
{
	const struct profile_event *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

void profile_sort_timeline(struct profile *profile)
{
	vec_sort(&profile->ticks, tick_compare);
	vec_sort(&profile->events, event_compare);
	profile->ticks_put = profile->ticks.count;
}

void profile_info_copy(struct profile_info *to, const struct profile_info *from)
{
	*to = *from;
	to->title = from->title ? xstrdup(from->title) : NULL;
	to->tally = from->tally ? xstrdup(from->tally) : NULL;
}

struct profile_info *profile_info(struct profile *profile)
{
	return &profile->info;
}

const struct profile_info *profile_about(const struct profile *profile)
{
	return &profile->info;
}

uint64_t profile_total(const struct profile *profile)
{
	return profile->total;
}

size_t profile_size(const struct profile *profile)
{
	return profile->text_size + profile->slots * sizeof(uint32_t) +
	       profile->entries.count *
		       (sizeof(struct stored_entry) + 4 * sizeof(struct table_slot)) +
	       profile->links.count * (sizeof(struct stored_link) + 4 * sizeof(struct table_slot));
}

uint64_t profile_timed_total(const struct profile *profile)
{
	return profile->timed_total;
}

uint64_t profile_overflow(const struct profile *profile)
{
	return profile->overflow;
}

size_t profile_entry_count(const struct profile *profile)
{
	return profile->entries.count;
}

const struct profile_entry *profile_entry(const struct profile *profile, size_t id)
{
	return &profile->entries.items[id]->entry;
}

size_t profile_link_count(const struct profile *profile)
{
	return profile->links.count;
}

const struct profile_link *profile_link(const struct profile *profile, uint32_t id)
{
	return &profile->links.items[id - 1]->link;
}

uint64_t profile_unlinked(const struct profile *profile, size_t entry)
{
	return profile->entries.items[entry]->entry.count - profile->entries.items[entry]->linked;
}

bool profile_entry_waits(const struct profile *profile, const struct profile_entry *entry)
{
	return profile_frame(profile, entry->frames[0])->marker == MARKER_WAIT;
}

size_t profile_frame_count(const struct profile *profile)
{
	return profile->frames.count;
}

const struct frame *profile_frame(const struct profile *profile, uint32_t id)
{
	return profile->frames.items[id];
}

size_t profile_labels_count(const struct profile *profile)
{
	return profile->labels.count;
}

const struct labels *profile_labels(const struct profile *profile, uint32_t id)
{
	return profile->labels.items[id];
}

size_t profile_tick_count(const struct profile *profile)
{
	return profile->ticks.count;
}

const struct profile_tick *profile_tick(const struct profile *profile, size_t at)
{
	return &profile->ticks.items[at];
}

size_t profile_event_count(const struct profile *profile)
{
	return profile->events.count;
}

const struct profile_event *profile_event(const struct profile *profile, size_t at)
{
	return &profile->events.items[at];
}
