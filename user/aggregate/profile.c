#include "aggregate/profile.h"

#include <malloc.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"

struct stored_entry {
	struct profile_entry entry;
	uint32_t id;
	uint32_t frames[];
};

/* Its own copies of frames and label sets keep their ids in their memos. */
struct profile {
	uint32_t serial; /* the owner in memos: unlike an address, it is never used again */
	struct profile_options options;
	struct profile_info info;
	uint64_t total, timed_total, overflow;
	size_t slots, text_size;

	VEC(struct frame *) frames;
	VEC(struct labels *) labels;
	VEC(struct stored_entry *) entries;
	struct table frame_table, labels_table, entry_table;

	VEC(struct profile_tick) ticks;
	VEC(struct profile_event) events;
	VEC(uint32_t) scratch;
	struct table shares; /* by pid: a double, for how much of the profile it has filled */
};

struct profile *profile_new(const struct profile_options *options)
{
	/* The top bit keeps clear of other consumers' serials. */
	static uint32_t serials;
	struct profile *profile = xcalloc(1, sizeof(*profile));

	profile->serial = 1u << 31 | __atomic_add_fetch(&serials, 1, __ATOMIC_RELAXED);
	if (options)
		profile->options = *options;
	if (!profile->options.stacks_max || profile->options.stacks_max > PROFILE_STACKS_MAX)
		profile->options.stacks_max = PROFILE_STACKS_MAX;
	return profile;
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
	table_release(&profile->frame_table, free);
	table_release(&profile->labels_table, labels_free);
	table_release(&profile->entry_table, NULL);
	table_release(&profile->shares, free);
	vec_for_each(&profile->entries, entry)
		free(*entry);
	vec_for_each(&profile->events, event)
		free((void *)event->frames);
	vec_release(&profile->frames);
	vec_release(&profile->labels);
	vec_release(&profile->entries);
	vec_release(&profile->ticks);
	vec_release(&profile->events);
	vec_release(&profile->scratch);
	free(profile->info.title);
	free(profile->info.tally);
	free(profile->info.unit);
	free(profile);
}

static bool frame_matches(const void *item, const void *key)
{
	const struct frame *a = item, *b = key;

	return a->line == b->line && a->first_line == b->first_line && a->offset == b->offset &&
	       a->kind == b->kind && a->flags == b->flags && text_same(a->name, b->name) &&
	       text_same(a->file, b->file) && text_same(a->path, b->path) &&
	       text_same(a->build_id, b->build_id);
}

static uint64_t frame_hash(const struct frame *frame)
{
	uint64_t numbers[] = { frame->offset, frame->line, frame->first_line, frame->flags };
	uint64_t hash = hash_bytes(numbers, sizeof(numbers), frame->kind);

	hash = hash_text(frame->name, hash_text(frame->file, hash));
	return hash_text(frame->path, hash_text(frame->build_id, hash));
}

uint32_t profile_put_frame(struct profile *profile, const struct frame *frame)
{
	for (;; frame = &frame_truncated) {
		uint64_t hash = frame_hash(frame);
		struct frame *own = table_find(&profile->frame_table, hash, frame_matches, frame);

		if (own)
			return own->memo.id;
		if ((profile->frames.count >= PROFILE_FRAMES_MAX ||
		     profile->text_size >= PROFILE_TEXT_MAX) &&
		    frame != &frame_truncated)
			continue;
		own = frame_copy(frame);
		profile->text_size += malloc_usable_size(own);
		own->memo = (struct memo){ profile->serial, profile->frames.count };
		vec_push(&profile->frames, own);
		table_insert(&profile->frame_table, hash, own);
		return own->memo.id;
	}
}

static bool labels_match(const void *item, const void *key)
{
	const struct labels *a = item, *b = key;

	if (a->list.count != b->list.count)
		return false;
	for (size_t i = 0; i < a->list.count; i++) {
		const struct label *x = &a->list.items[i], *y = &b->list.items[i];

		if (x->number != y->number || strcmp(x->key, y->key) ||
		    !text_same(x->text, y->text))
			return false;
	}
	return true;
}

static uint64_t labels_hash(const struct labels *labels)
{
	uint64_t hash = 0;

	vec_for_each(&labels->list, label)
		hash = hash_text(label->text, hash_text(label->key, hash + label->number));
	return hash;
}

uint32_t profile_put_labels(struct profile *profile, const struct labels *labels)
{
	static const struct labels none;

	for (labels = labels ? labels : &none;; labels = &none) {
		uint64_t hash = labels_hash(labels);
		struct labels *own = table_find(&profile->labels_table, hash, labels_match, labels);

		if (own)
			return own->memo.id;
		if ((profile->labels.count >= PROFILE_LABELS_MAX ||
		     profile->text_size >= PROFILE_TEXT_MAX) &&
		    labels->list.count)
			continue;
		own = xcalloc(1, sizeof(*own));
		labels_set_all(own, labels);
		vec_for_each(&own->list, label)
			profile->text_size += sizeof(*label) + malloc_usable_size(label->key) +
					      malloc_usable_size(label->text);
		own->memo = (struct memo){ profile->serial, profile->labels.count };
		vec_push(&profile->labels, own);
		table_insert(&profile->labels_table, hash, own);
		return own->memo.id;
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

void profile_put_tick(struct profile *profile, const struct profile_tick *tick)
{
	if (!profile->options.timeline || profile->ticks.count >= PROFILE_TICKS_MAX)
		return;
	vec_push(&profile->ticks, *tick);
	profile->timed_total += tick->count;
}

void profile_put_event(struct profile *profile, const struct profile_event *event)
{
	struct profile_event own = *event;

	if (profile->events.count >= PROFILE_EVENTS_MAX ||
	    profile->slots + event->depth > PROFILE_SLOTS_MAX)
		return;
	own.frames = xmemdup(event->frames, event->depth * sizeof(*event->frames));
	profile->slots += event->depth;
	vec_push(&profile->events, own);
}

/* The ids last until the next call. */
static const uint32_t *stack_ids(struct profile *profile, const struct stack *stack, bool may_add)
{
	const uint32_t serial = profile->serial;
	uint32_t *ids;

	vec_reserve(&profile->scratch, stack->depth);
	ids = profile->scratch.items;
	for (size_t i = 0; i < stack->depth; i++) {
		struct frame *frame = stack->frames[i];

		if (__builtin_expect(frame->memo.owner != serial, 0)) {
			frame = may_add ? frame : &frame_truncated;
			frame->memo = (struct memo){ serial, profile_put_frame(profile, frame) };
		}
		ids[i] = frame->memo.id;
	}
	return ids;
}

static uint32_t labels_id(struct profile *profile, struct labels *labels)
{
	if (!labels)
		return profile_put_labels(profile, NULL);
	if (labels->memo.owner != profile->serial)
		labels->memo =
			(struct memo){ profile->serial, profile_put_labels(profile, labels) };
	return labels->memo.id;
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

void profile_add(struct profile *profile, const struct sample *sample)
{
	double before = fullness(profile);
	bool may_add = !sample->process || before < PROFILE_CROWDED ||
		       *share_of(profile, sample->process) < PROFILE_PROCESS_SHARE_MAX;
	size_t entries = profile->entries.count;
	struct profile_entry entry = { .depth = sample->stack.depth, .count = sample->count };
	struct profile_tick tick = { sample->time_ns, 0, MIN(sample->count, UINT32_MAX) };

	if (!sample->count)
		return;
	entry.frames = stack_ids(profile, &sample->stack, may_add);
	entry.labels = labels_id(profile, sample->labels);
	tick.entry = entry_count_in(profile, &entry, may_add);
	profile_put_tick(profile, &tick);
	if (profile->entries.count > entries && sample->process)
		*share_of(profile, sample->process) += fullness(profile) - before;
}

void profile_add_event(struct profile *profile, const struct pause *event)
{
	struct profile_event own = {
		.kind = event->kind,
		.time_ns = event->time_ns,
		.duration_ns = event->duration_ns,
		.frames = stack_ids(profile, &event->stack, true),
		.depth = event->stack.depth,
		.labels = labels_id(profile, event->labels),
	};

	profile_put_event(profile, &own);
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
}

void profile_info_copy(struct profile_info *to, const struct profile_info *from)
{
	*to = *from;
	to->title = from->title ? xstrdup(from->title) : NULL;
	to->tally = from->tally ? xstrdup(from->tally) : NULL;
	to->unit = from->unit ? xstrdup(from->unit) : NULL;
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

bool profile_entry_waits(const struct profile *profile, const struct profile_entry *entry)
{
	return frame_is_wait(profile_frame(profile, entry->frames[0]));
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
