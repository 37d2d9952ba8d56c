/* Reads pprof, whoever wrote it. */
#include <string.h>

#include "aggregate/sum.h"
#include "base/table.h"
#include "base/text.h"
#include "format/pprof.h"
#include "format/pprof_index.h"

#define LABELS_MAX 64 /* on one sample, apart from its times */
#define EVENT_FRAMES_MAX (1 << 20)

struct value_type {
	const char *name, *unit;
};

/* A label, by its indices in the string table. */
struct raw_label {
	uint64_t key, text, number;
};

struct raw_labels {
	uint32_t id, count;
	struct raw_label list[];
};

struct reader {
	struct pprof_index index;
	struct protobuf_reader whole;
	size_t column; /* which value is counted */
	struct table known_labels;

	/* The sample at hand. */
	VEC(uint32_t) stack;
	struct raw_labels *labels;
	VEC(uint64_t) times, counts;
	const char *event;
	uint64_t event_duration;
	struct labels attributes;
	int thread;

	/* The last event, until the stacks of its other threads have been read. */
	struct profile_event pending;
	bool is_pending;
	VEC(uint32_t) pending_frames;
	VEC(struct profile_thread) pending_threads;
};

static struct value_type value_type(struct pprof_index *index, struct protobuf_reader bytes)
{
	uint64_t numbers[PPROF_TYPE_UNIT + 1];

	pprof_numbers(index, bytes, numbers, ARRAY_SIZE(numbers));
	return (struct value_type){ pprof_string(index, numbers[PPROF_TYPE_NAME]),
				    pprof_string(index, numbers[PPROF_TYPE_UNIT]) };
}

static struct value_type column_type(struct pprof_index *index, size_t column)
{
	return value_type(index, index->types.list.items[column].bytes);
}

static bool counts_samples(struct value_type type)
{
	return !strcmp(type.unit, "count") &&
	       (!strcmp(type.name, "samples") || !strcmp(type.name, "sample"));
}

static bool is_sampled_time(struct value_type type)
{
	return measure_of_samples(type.name, type.unit, 1).period_ns;
}

static uint64_t sample_value(struct pprof_index *index, struct protobuf_reader in, size_t column)
{
	struct protobuf_field field;
	uint64_t value = 0, number;
	size_t seen = 0;

	while (protobuf_next(&in, &field))
		while (field.id == PPROF_SAMPLE_VALUE && pprof_next_element(index, &field, &number))
			value = seen++ == column ? number : value;
	if (in.broken || seen != index->types.list.count)
		pprof_damaged(index, "a sample is malformed");
	return value;
}

/* Counts of samples are worth more than times, as their noise is known; but they must agree. */
static bool samples_give_time(struct reader *reader, size_t column)
{
	struct pprof_index *index = &reader->index;
	struct protobuf_reader in = reader->whole;
	struct protobuf_field field;

	if (!counts_samples(column_type(index, 0)) ||
	    !is_sampled_time(column_type(index, column)) ||
	    strcmp(column_type(index, column).name, value_type(index, index->period_type).name))
		return false;
	while (!index->ours && protobuf_next(&in, &field))
		if (field.id == PPROF_SAMPLE &&
		    sample_value(index, field.bytes, 0) * index->period !=
			    sample_value(index, field.bytes, column))
			return false;
	return true;
}

static int no_such_type(struct pprof_index *index, const struct input *input, struct error *error)
{
	error_format(error, "%s has no sample type '%s'\nIt has:", input->name, input->sample_type);
	for (size_t i = 0; i < index->types.list.count; i++)
		error_format(error, "%s %s", error->text, column_type(index, i).name);
	return -EINVAL;
}

static int choose_column(struct reader *reader, const struct input *input, struct error *error)
{
	struct pprof_index *index = &reader->index;
	struct profile_info *info = profile_info(index->profile);
	const char *wanted = input->sample_type ?: pprof_string(index, index->default_type);
	size_t count = index->types.list.count, column = 0;
	struct value_type type, period = value_type(index, index->period_type);

	while (column < count && strcmp(column_type(index, column).name, wanted))
		column++;
	if (column == count && input->sample_type)
		return no_such_type(index, input, error);
	column = MIN(column, count - 1);
	reader->column = samples_give_time(reader, column) ? 0 : column;

	type = column_type(index, reader->column);
	if (!counts_samples(type))
		info->measure = measure_of_type(type.name, type.unit);
	else if (index->period < SUM_TOTAL_MAX)
		info->measure = measure_of_samples(period.name, period.unit, index->period);
	return 0;
}

static void read_header(struct pprof_index *index)
{
	struct profile_info *info = profile_info(index->profile);
	const char *tally = NULL;
	size_t tallies = 0;

	vec_for_each(&index->comments.list, record) {
		const char *comment = pprof_string(index, record->id);

		index->ours |= !strcmp(comment, PPROF_SIGNATURE);
		if (!info->title && text_starts_with(comment, PPROF_TITLE))
			info->title = xstrdup(comment + strlen(PPROF_TITLE));
		if (text_starts_with(comment, PPROF_TALLY) && !tallies++)
			tally = comment + strlen(PPROF_TALLY);
	}
	/*
	 * There are several where another tool has merged recordings, and none is true of
	 * the sum.
	 */
	if (tallies == 1)
		info->tally = xstrdup(tally);
	if (index->time_ns < SUM_TOTAL_MAX)
		info->start_ns = info->start_wall_ns = index->time_ns;
	if (index->duration_ns < SUM_TOTAL_MAX)
		info->duration_ns = index->duration_ns;
}

static void read_locations(struct reader *reader, struct protobuf_field *field)
{
	struct pprof_index *index = &reader->index;
	const struct pprof_record *location;
	uint64_t id;

	while (pprof_next_element(index, field, &id) && (location = pprof_location(index, id))) {
		if (reader->stack.count + location->count > READ_DEPTH_MAX) {
			pprof_past_limit(index, "a stack is deeper than 65536 frames");
			return;
		}
		for (uint32_t i = 0; i < location->count; i++)
			vec_push(&reader->stack, index->frames.items[location->first + i]);
	}
}

static void set_label(struct pprof_index *index, struct labels *labels, const char *key,
		      const struct raw_label *label)
{
	if (label->text)
		labels_set_text(labels, key, pprof_string(index, label->text));
	else
		labels_set_number(labels, key, label->number);
}

static void read_label(struct reader *reader, struct protobuf_reader bytes)
{
	struct pprof_index *index = &reader->index;
	uint64_t numbers[PPROF_LABEL_NUMBER + 1];
	struct raw_label label;
	const char *key;

	pprof_numbers(index, bytes, numbers, ARRAY_SIZE(numbers));
	label = (struct raw_label){ numbers[PPROF_LABEL_KEY], numbers[PPROF_LABEL_TEXT],
				    numbers[PPROF_LABEL_NUMBER] };
	key = pprof_string(index, label.key);
	if (!strcmp(key, PPROF_KEY_TIME)) {
		if (reader->times.count < PROFILE_TICKS_MAX)
			vec_push(&reader->times, MIN(label.number, SUM_TOTAL_MAX));
	} else if (!strcmp(key, PPROF_KEY_COUNT)) {
		if (reader->counts.count < PROFILE_TICKS_MAX)
			vec_push(&reader->counts, label.number);
	} else if (!strcmp(key, PPROF_KEY_EVENT)) {
		reader->event = pprof_string(index, label.text);
	} else if (!strcmp(key, PPROF_KEY_DURATION)) {
		reader->event_duration = MIN(label.number, SUM_TOTAL_MAX);
	} else if (!strcmp(key, PPROF_KEY_THREAD)) {
		reader->thread = MIN(label.number, INT32_MAX);
	} else if (text_starts_with(key, PPROF_KEY_ATTRIBUTE) &&
		   reader->attributes.list.count < LABELS_MAX) {
		pprof_spend(index,
			    32 + strlen(key) / 4 + strlen(pprof_string(index, label.text)) / 4);
		set_label(index, &reader->attributes, key + strlen(PPROF_KEY_ATTRIBUTE), &label);
	} else if (reader->labels->count < LABELS_MAX) {
		reader->labels->list[reader->labels->count++] = label;
	} else {
		pprof_past_limit(index, "a sample has over 64 labels");
	}
}

static bool raw_labels_match(const void *item, const void *key)
{
	const struct raw_labels *a = item, *b = key;

	return a->count == b->count && !memcmp(a->list, b->list, a->count * sizeof(*a->list));
}

static uint32_t labels_id(struct reader *reader)
{
	struct pprof_index *index = &reader->index;
	struct raw_labels *raw = reader->labels;
	size_t size = raw->count * sizeof(*raw->list);
	uint64_t hash = hash_bytes(raw->list, size, 0);
	const struct raw_labels *known =
		table_find(&reader->known_labels, hash, raw_labels_match, raw);
	struct labels labels = { 0 };

	if (known)
		return known->id;
	for (const struct raw_label *label = raw->list; label < raw->list + raw->count; label++)
		set_label(index, &labels, pprof_string(index, label->key), label);
	pprof_spend(index, 32 * raw->count);
	raw->id = profile_put_labels(index->profile, &labels);
	labels_release(&labels);
	if (reader->known_labels.count < PROFILE_LABELS_MAX)
		table_insert(&reader->known_labels, hash, xmemdup(raw, sizeof(*raw) + size));
	return raw->id;
}

static void finish_event(struct reader *reader)
{
	struct profile_event *event = &reader->pending;

	event->frames = reader->pending_frames.items;
	event->threads = reader->pending_threads.items;
	event->thread_count = reader->pending_threads.count;
	if (reader->is_pending)
		profile_put_event(reader->index.profile, event);
	labels_release(&event->attributes);
	reader->pending_frames.count = reader->pending_threads.count = 0;
	reader->is_pending = false;
}

static void append_stack(struct reader *reader)
{
	vec_for_each(&reader->stack, frame)
		vec_push(&reader->pending_frames, *frame);
}

/* A kind that a later release has added is passed over. */
static void begin_event(struct reader *reader)
{
	finish_event(reader);
	reader->pending = (struct profile_event){
		.kind = event_kind_by_name(reader->event),
		.time_ns = reader->times.items[0],
		.duration_ns = reader->event_duration,
		.depth = reader->stack.count,
		.labels = labels_id(reader),
		.attributes = reader->attributes,
	};
	reader->attributes = (struct labels){ 0 };
	reader->is_pending = reader->pending.kind != EVENT_KINDS;
	append_stack(reader);
}

/* Another tool may have put the samples in another order. */
static void add_event_thread(struct reader *reader)
{
	if (!reader->is_pending || reader->times.items[0] != reader->pending.time_ns ||
	    reader->pending_frames.count + reader->pending_threads.count > EVENT_FRAMES_MAX)
		return;
	vec_push(&reader->pending_threads,
		 (struct profile_thread){ reader->thread, reader->stack.count });
	append_stack(reader);
}

/* In our own files the last two labels may be a link. It is taken off them. */
static bool take_span(struct reader *reader, struct span_ids *span)
{
	struct pprof_index *index = &reader->index;
	const struct raw_label *pair;

	if (!index->ours || reader->labels->count < 2)
		return false;
	pair = reader->labels->list + reader->labels->count - 2;
	if (strcmp(pprof_string(index, pair[0].key), LABEL_TRACE_ID) != 0 ||
	    strcmp(pprof_string(index, pair[1].key), LABEL_SPAN_ID) != 0 ||
	    !span_parse(pprof_string(index, pair[0].text), pprof_string(index, pair[1].text), span))
		return false;
	reader->labels->count -= 2;
	return true;
}

static void add_sample(struct reader *reader, uint64_t value)
{
	struct profile *profile = reader->index.profile;
	struct span_ids span;
	bool has_span = take_span(reader, &span);
	struct profile_entry entry = { reader->stack.items, reader->stack.count, labels_id(reader),
				       value };
	uint32_t id = profile_put_entry(profile, &entry);
	uint32_t link =
		has_span ? profile_put_link(profile, &(struct profile_link){ span, id, value }) : 0;

	/* Another tool may have scaled the value since: ticks never stand for more than it. */
	for (size_t i = 0; i < reader->times.count; i++) {
		uint64_t count = i < reader->counts.count ? reader->counts.items[i] : 1;

		if (!count || count > MIN(value, UINT32_MAX))
			break;
		value -= count;
		profile_put_tick(profile,
				 &(struct profile_tick){ reader->times.items[i], id, count, link });
	}
}

static void read_sample(struct reader *reader, struct protobuf_reader in)
{
	struct pprof_index *index = &reader->index;
	uint64_t value = sample_value(index, in, reader->column);
	struct protobuf_field field;

	reader->stack.count = reader->times.count = reader->counts.count = 0;
	reader->labels->count = reader->event_duration = 0;
	reader->event = NULL;
	reader->thread = 0;
	labels_release(&reader->attributes);
	while (!index->problem && protobuf_next(&in, &field)) {
		if (field.id == PPROF_SAMPLE_LOCATION)
			read_locations(reader, &field);
		else if (field.id == PPROF_SAMPLE_LABEL)
			read_label(reader, field.bytes);
	}
	pprof_spend(index, reader->stack.count);
	if (value > INT64_MAX)
		pprof_past_limit(index,
				 "it has negative values, as the difference of two profiles does");
	else if (value >= SUM_TOTAL_MAX - profile_total(index->profile))
		pprof_past_limit(index, "its values add up to over 2^62");
	if (index->problem)
		return;
	if (reader->event && reader->times.count)
		begin_event(reader);
	else if (reader->thread && reader->times.count)
		add_event_thread(reader);
	if (value)
		add_sample(reader, value);
}

int pprof_parse(const struct input *input, struct profile *profile, struct error *error)
{
	const uint8_t *bytes = (const uint8_t *)input->bytes;
	struct protobuf_reader in = { bytes, bytes + input->size, false };
	struct reader reader = { .index.profile = profile, .whole = in };
	struct pprof_index *index = &reader.index;
	struct protobuf_field field;
	int result = 0;

	reader.labels = xmalloc(sizeof(*reader.labels) + LABELS_MAX * sizeof(struct raw_label));
	pprof_index_build(index, in);
	read_header(index);
	if (!index->problem)
		result = choose_column(&reader, input, error);
	while (!result && !index->problem && protobuf_next(&in, &field))
		if (field.id == PPROF_SAMPLE)
			read_sample(&reader, field.bytes);
	finish_event(&reader);

	if (index->past_limit)
		result = error_set(error, -EFBIG,
				   "%s is past the limits of what pybpf reads: %s\n"
				   "Give it the original recordings, or smaller ones.",
				   input->name, index->problem);
	else if (index->problem)
		result = error_set(error, -EBADMSG,
				   "%s is truncated or corrupt, or is not pprof: %s\n"
				   "Copy or record it again. pybpf reads pprof and folded stacks.",
				   input->name, index->problem);
	pprof_index_release(index);
	table_release(&reader.known_labels, free);
	free(reader.labels);
	labels_release(&reader.attributes);
	vec_release(&reader.pending_frames);
	vec_release(&reader.pending_threads);
	vec_release(&reader.stack);
	vec_release(&reader.times);
	vec_release(&reader.counts);
	return result;
}
