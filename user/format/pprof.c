/* Writes pprof, the format of saved profiles. */
#include "format/pprof.h"

#include <string.h>

#include "base/gzip.h"
#include "base/protobuf.h"
#include "base/table.h"
#include "base/text.h"
#include "format/format.h"

/* Pyroscope refuses a sample with over 100 labels. A tick takes up to two, and the agent's 50. */
#define SAMPLE_TICKS_MAX 24

struct writer {
	const struct profile *profile;
	const struct profile_info *info;
	struct protobuf out, strings;
	struct table string_ids, mapping_ids, function_ids;
	struct protobuf *labels; /* each set, encoded once */
	uint64_t time_key, count_key, nanoseconds;
};

/* Numbers distinct keys from 1. Returns whether this one is new. */
static bool number(struct table *table, const void *key, size_t size, uint64_t *id)
{
	size_t known = table->count;

	*id = table_intern(table, key, size)->index + 1;
	return *id > known;
}

static uint64_t string_id(struct writer *writer, const char *text)
{
	uint64_t id = 0;

	if (text && *text && number(&writer->string_ids, text, strlen(text), &id))
		protobuf_text(&writer->strings, PPROF_STRING, text);
	return id;
}

static void write_type(struct writer *writer, uint32_t field, const char *name, const char *unit)
{
	size_t type = protobuf_begin(&writer->out, field);

	protobuf_number(&writer->out, PPROF_TYPE_NAME, string_id(writer, name));
	protobuf_number(&writer->out, PPROF_TYPE_UNIT, string_id(writer, unit));
	protobuf_end(&writer->out, type);
}

static void write_comment(struct writer *writer, const char *prefix, const char *text)
{
	char *comment;

	if (!text)
		return;
	comment = xasprintf("%s%s", prefix, text);
	protobuf_number(&writer->out, PPROF_COMMENT, string_id(writer, comment));
	free(comment);
}

static void write_header(struct writer *writer)
{
	const struct profile_info *info = writer->info;
	const char *name = measure_type_name(&info->measure);
	const char *unit = measure_unit_name(&info->measure);

	if (info->measure.unit == UNIT_PERIODS)
		write_type(writer, PPROF_SAMPLE_TYPE, "samples", "count");
	if (info->measure.unit != UNIT_PERIODS || info->measure.period_ns)
		write_type(writer, PPROF_SAMPLE_TYPE, name, unit);
	if (info->measure.period_ns) {
		write_type(writer, PPROF_PERIOD_TYPE, name, unit);
		protobuf_number(&writer->out, PPROF_PERIOD, info->measure.period_ns);
	}
	protobuf_number(&writer->out, PPROF_TIME, info->start_wall_ns);
	protobuf_number(&writer->out, PPROF_DURATION, info->duration_ns);
	write_comment(writer, "", PPROF_SIGNATURE);
	write_comment(writer, PPROF_TITLE, info->title);
	write_comment(writer, PPROF_TALLY, info->tally);
}

static uint64_t mapping_id(struct writer *writer, const struct frame *frame, size_t hidden)
{
	static const char *const kinds[] = {
		[FRAME_PYTHON] = PPROF_PYTHON,
		[FRAME_NATIVE] = PPROF_NATIVE,
		[FRAME_KERNEL] = PPROF_KERNEL,
		[FRAME_MARKER] = PPROF_MARKER,
	};
	const char *library = frame->kind == FRAME_NATIVE ? frame->path : NULL;
	char *name = xasprintf("%s%s%s", library ? library : kinds[frame->kind],
			       frame->flags & FRAME_JIT ? "_[j]" : "",
			       frame->flags & FRAME_INLINED ? "_[i]" : "");
	uint64_t key[] = { string_id(writer, name), string_id(writer, frame->build_id), hidden },
		 id;
	struct protobuf *out = &writer->out;
	size_t mapping;

	free(name);
	if (!number(&writer->mapping_ids, key, sizeof(key), &id))
		return id;
	mapping = protobuf_begin(out, PPROF_MAPPING);
	protobuf_number(out, PPROF_MAPPING_ID, id);
	protobuf_number(out, PPROF_MAPPING_LIMIT, 1ULL << 48); /* an address is a file offset */
	protobuf_number(out, PPROF_MAPPING_OFFSET, hidden);
	protobuf_number(out, PPROF_MAPPING_FILE, key[0]);
	protobuf_number(out, PPROF_MAPPING_BUILD_ID, key[1]);
	protobuf_number(out, PPROF_MAPPING_HAS_FUNCTIONS, true);
	protobuf_number(out, PPROF_MAPPING_HAS_FILES, true);
	protobuf_number(out, PPROF_MAPPING_HAS_LINES, true);
	protobuf_end(out, mapping);
	return id;
}

/* With no system name, pprof does not take "<module>" for a C++ template and cut it out. */
static uint64_t function_id(struct writer *writer, const struct frame *frame, const char *file)
{
	uint64_t key[] = { string_id(writer, frame->name), string_id(writer, file),
			   frame->first_line };
	struct protobuf *out = &writer->out;
	size_t function;
	uint64_t id;

	if (!number(&writer->function_ids, key, sizeof(key), &id))
		return id;
	function = protobuf_begin(out, PPROF_FUNCTION);
	protobuf_number(out, PPROF_FUNCTION_ID, id);
	protobuf_number(out, PPROF_FUNCTION_NAME, key[0]);
	protobuf_number(out, PPROF_FUNCTION_FILE, key[1]);
	protobuf_number(out, PPROF_FUNCTION_FIRST_LINE, key[2]);
	protobuf_end(out, function);
	return id;
}

static void write_location(struct writer *writer, uint32_t id)
{
	const struct frame *frame = profile_frame(writer->profile, id);
	bool whole = frame->kind == FRAME_PYTHON && frame->path && frame->file &&
		     text_ends_with(frame->path, frame->file);
	uint64_t mapping =
		mapping_id(writer, frame, whole ? strlen(frame->path) - strlen(frame->file) : 0);
	uint64_t function = function_id(writer, frame, whole ? frame->path : frame->file);
	struct protobuf *out = &writer->out;
	size_t location = protobuf_begin(out, PPROF_LOCATION), line;

	protobuf_number(out, PPROF_LOCATION_ID, id + 1);
	protobuf_number(out, PPROF_LOCATION_MAPPING, mapping);
	protobuf_number(out, PPROF_LOCATION_ADDRESS, frame->offset);
	line = protobuf_begin(out, PPROF_LOCATION_LINE);
	protobuf_number(out, PPROF_LINE_FUNCTION, function);
	protobuf_number(out, PPROF_LINE_NUMBER, frame->line);
	protobuf_end(out, line);
	protobuf_end(out, location);
}

static void write_label(struct protobuf *out, uint64_t key, uint32_t field, uint64_t value,
			uint64_t unit)
{
	size_t label = protobuf_begin(out, PPROF_SAMPLE_LABEL);

	protobuf_number(out, PPROF_LABEL_KEY, key);
	protobuf_number(out, field, value);
	protobuf_number(out, PPROF_LABEL_UNIT, unit);
	protobuf_end(out, label);
}

static void encode_labels(struct writer *writer, const char *prefix, const struct labels *labels,
			  struct protobuf *out)
{
	vec_for_each(&labels->list, label) {
		char *name = xasprintf("%s%s", prefix, label->key);
		uint64_t key = string_id(writer, name);

		/* pprof cannot tell an empty text from the number 0. */
		if (!label->text)
			write_label(out, key, PPROF_LABEL_NUMBER, label->number, 0);
		else if (*label->text)
			write_label(out, key, PPROF_LABEL_TEXT, string_id(writer, label->text), 0);
		free(name);
	}
}

/* The caller may add labels, and ends it. */
static size_t begin_sample(struct writer *writer, const struct profile_entry *entry)
{
	const struct protobuf *labels = &writer->labels[entry->labels];
	struct protobuf *out = &writer->out;
	size_t sample = protobuf_begin(out, PPROF_SAMPLE);
	size_t list = protobuf_begin(out, PPROF_SAMPLE_LOCATION);

	for (uint32_t i = 0; i < entry->depth; i++)
		protobuf_varint(out, entry->frames[i] + 1);
	protobuf_end(out, list);
	list = protobuf_begin(out, PPROF_SAMPLE_VALUE);
	protobuf_varint(out, entry->count);
	if (writer->info->measure.period_ns)
		protobuf_varint(out, entry->count * writer->info->measure.period_ns);
	protobuf_end(out, list);
	protobuf_append(out, labels->bytes.items, labels->bytes.count);
	return sample;
}

static void write_time(struct writer *writer, uint64_t time_ns)
{
	write_label(&writer->out, writer->time_key, PPROF_LABEL_NUMBER,
		    time_ns - writer->info->start_ns + writer->info->start_wall_ns,
		    writer->nanoseconds);
}

static void write_span(struct writer *writer, const struct span_ids *span)
{
	struct span_texts texts = span_format(span);

	write_label(&writer->out, string_id(writer, LABEL_TRACE_ID), PPROF_LABEL_TEXT,
		    string_id(writer, texts.trace), 0);
	write_label(&writer->out, string_id(writer, LABEL_SPAN_ID), PPROF_LABEL_TEXT,
		    string_id(writer, texts.span), 0);
}

/* The ticks of one entry or link are a list through `next`, in which 0 is the end and 1 the first
 * tick. */
struct tick_run {
	uint32_t first, end;
	uint64_t count;
	bool weighted;
};

static struct tick_run take_ticks(const struct profile *profile, uint32_t first,
				  const uint32_t *next)
{
	struct tick_run run = { .first = first, .end = first };

	for (size_t taken = 0; run.end && taken < SAMPLE_TICKS_MAX; taken++) {
		const struct profile_tick *tick = profile_tick(profile, run.end - 1);

		run.count += tick->count;
		run.weighted |= tick->count != 1;
		run.end = next[run.end - 1];
	}
	return run;
}

static void write_ticks(struct writer *writer, const struct tick_run *run, const uint32_t *next)
{
	for (uint32_t at = run->first; at != run->end; at = next[at - 1])
		write_time(writer, profile_tick(writer->profile, at - 1)->time_ns);
	for (uint32_t at = run->first; run->weighted && at != run->end; at = next[at - 1])
		write_label(&writer->out, writer->count_key, PPROF_LABEL_NUMBER,
			    profile_tick(writer->profile, at - 1)->count, 0);
}

/* An entry with many ticks takes several samples. The last also has whatever has no time. */
static void write_entry(struct writer *writer, struct profile_entry entry,
			const struct span_ids *span, uint32_t first, const uint32_t *next)
{
	uint64_t left = entry.count;

	do {
		struct tick_run run = take_ticks(writer->profile, first, next);
		size_t sample;

		first = run.end;
		entry.count = first ? MIN(run.count, left) : left;
		left -= entry.count;
		sample = begin_sample(writer, &entry);
		if (span)
			write_span(writer, span);
		write_ticks(writer, &run, next);
		protobuf_end(&writer->out, sample);
	} while (first);
}

static void write_samples(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	uint32_t *first = xcalloc(profile_entry_count(profile), sizeof(*first));
	uint32_t *first_linked = xcalloc(profile_link_count(profile) + 1, sizeof(*first_linked));
	uint32_t *next = xcalloc(profile_tick_count(profile), sizeof(*next));

	for (size_t at = profile_tick_count(profile); at; at--) {
		const struct profile_tick *tick = profile_tick(profile, at - 1);
		uint32_t *head = tick->link ? &first_linked[tick->link] : &first[tick->entry];

		next[at - 1] = *head;
		*head = at;
	}
	for (size_t i = 0; i < profile_entry_count(profile); i++) {
		struct profile_entry entry = *profile_entry(profile, i);

		entry.count = profile_unlinked(profile, i);
		if (entry.count)
			write_entry(writer, entry, NULL, first[i], next);
	}
	for (uint32_t id = 1; id <= profile_link_count(profile); id++) {
		const struct profile_link *link = profile_link(profile, id);
		struct profile_entry entry = *profile_entry(profile, link->entry);

		entry.count = link->count;
		write_entry(writer, entry, &link->span, first_linked[id], next);
	}
	free(first);
	free(first_linked);
	free(next);
}

static void write_event_threads(struct writer *writer, const struct profile_event *event)
{
	struct profile_entry entry = { event->frames, event->depth, event->labels, 0 };

	for (uint32_t i = 0; i < event->thread_count; i++) {
		size_t sample;

		entry.frames += entry.depth;
		entry.depth = event->threads[i].depth;
		sample = begin_sample(writer, &entry);
		write_time(writer, event->time_ns);
		write_label(&writer->out, string_id(writer, PPROF_KEY_THREAD), PPROF_LABEL_NUMBER,
			    event->threads[i].tid, 0);
		protobuf_end(&writer->out, sample);
	}
}

static void write_event(struct writer *writer, const struct profile_event *event)
{
	size_t sample = begin_sample(
		writer, &(struct profile_entry){ event->frames, event->depth, event->labels, 0 });
	uint64_t kind = string_id(writer, event_kind_name(event->kind));

	write_label(&writer->out, string_id(writer, PPROF_KEY_EVENT), PPROF_LABEL_TEXT, kind, 0);
	write_time(writer, event->time_ns);
	write_label(&writer->out, string_id(writer, PPROF_KEY_DURATION), PPROF_LABEL_NUMBER,
		    event->duration_ns, writer->nanoseconds);
	encode_labels(writer, PPROF_KEY_ATTRIBUTE, &event->attributes, &writer->out);
	protobuf_end(&writer->out, sample);
	write_event_threads(writer, event);
}

static int pprof_write(const struct profile *profile, const struct format_options *options,
		       FILE *out, struct error *error)
{
	struct writer writer = { .profile = profile, .info = profile_about(profile) };
	size_t label_sets = profile_labels_count(profile), size;
	void *compressed;

	protobuf_text(&writer.strings, PPROF_STRING, "");
	write_header(&writer);
	if (profile_tick_count(profile) || profile_event_count(profile)) {
		writer.time_key = string_id(&writer, PPROF_KEY_TIME);
		writer.count_key = string_id(&writer, PPROF_KEY_COUNT);
		writer.nanoseconds = string_id(&writer, "nanoseconds");
	}
	writer.labels = xcalloc(label_sets, sizeof(*writer.labels));
	for (size_t i = 0; i < label_sets; i++)
		encode_labels(&writer, "", profile_labels(profile, i), &writer.labels[i]);
	write_samples(&writer);
	for (size_t i = 0; i < profile_event_count(profile); i++)
		write_event(&writer, profile_event(profile, i));
	for (size_t i = 0; i < profile_frame_count(profile); i++)
		write_location(&writer, i);
	protobuf_append(&writer.out, writer.strings.bytes.items, writer.strings.bytes.count);

	compressed = gzip_compress(writer.out.bytes.items, writer.out.bytes.count, &size);
	fwrite(compressed, 1, size, out);
	free(compressed);

	for (size_t i = 0; i < label_sets; i++)
		protobuf_release(&writer.labels[i]);
	free(writer.labels);
	protobuf_release(&writer.out);
	protobuf_release(&writer.strings);
	table_release(&writer.string_ids, free);
	table_release(&writer.mapping_ids, free);
	table_release(&writer.function_ids, free);
	return 0;
}

const struct format_ops format_pprof = {
	.name = "pprof",
	.extensions = { ".pb.gz", ".pprof", ".pprof.gz", ".pb", ".prof" },
	.timeline = true,
	.binary = true,
	.write = pprof_write,
};
