/*
 * The long lists are streamed: as Jansson values they would take many times the profile's
 * memory.
 */
#include "web/payload.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "web/excerpts.h"

static json_t *text_value(const char *text)
{
	char *printable = text_printable(text ?: "");
	json_t *value = json_string(printable);

	free(printable);
	return value;
}

/* Writes `before`, then the value, which it releases. */
static void write_value(const char *before, json_t *value, FILE *out)
{
	fputs(before, out);
	json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

static const char *separator(size_t index)
{
	return index ? "," : "";
}

static int64_t microseconds_in(const struct profile *profile, uint64_t time_ns)
{
	return (int64_t)(time_ns - profile_about(profile)->start_ns) / 1000;
}

static json_t *frame_value(const struct frame *frame, const char *package)
{
	json_t *value = json_pack("[oooIIsio]", text_value(frame->name), text_value(frame->file),
				  text_value(frame->path), (json_int_t)frame->line,
				  (json_int_t)frame->first_line, frame_kind_name(frame->kind),
				  frame->flags, text_value(package));

	if (frame->marker) {
		json_array_append_new(value, json_string(marker_name(frame->marker)));
		json_array_append_new(value, text_value(frame->subject));
	}
	return value;
}

static void write_frames(const struct profile *profile, const struct ownership_rules *rules,
			 FILE *out)
{
	uint8_t *owners = profile_owners(profile, rules);

	fputs(",\"frames\":[", out);
	for (size_t i = 0; i < profile_frame_count(profile); i++) {
		const struct frame *frame = profile_frame(profile, i);
		char package[PACKAGE_NAME_SIZE] = "";

		if (owners[i] == OWNER_LIBRARY && !*frame_package(frame, package))
			memcpy(package, "/", sizeof("/"));
		write_value(separator(i), frame_value(frame, package), out);
	}
	fputc(']', out);
	free(owners);
}

static json_t *labels_value(const struct labels *labels)
{
	json_t *set = json_object();

	vec_for_each(&labels->list, label)
		json_object_set_new(set, label->key,
				    label->text ? text_value(label->text)
						: json_integer(label->number));
	return set;
}

static void write_labels(const struct profile *profile, FILE *out)
{
	fputs(",\"labels\":[", out);
	for (size_t i = 0; i < profile_labels_count(profile); i++)
		write_value(separator(i), labels_value(profile_labels(profile, i)), out);
	fputc(']', out);
}

/* The frames of a stack, root first, but for the outermost `skip`. */
static void write_stack(const uint32_t *frames, uint32_t depth, uint32_t skip, FILE *out)
{
	for (uint32_t i = skip; i < depth; i++)
		fprintf(out, "%s%" PRIu32, separator(i - skip), frames[depth - 1 - i]);
}

static uint32_t shared_depth(const struct profile_entry *a, const struct profile_entry *b)
{
	uint32_t depth = 0;

	while (depth < a->depth && depth < b->depth &&
	       a->frames[a->depth - 1 - depth] == b->frames[b->depth - 1 - depth])
		depth++;
	return depth;
}

static int entry_compare(const void *left, const void *right, void *profile)
{
	const struct profile_entry *a = profile_entry(profile, *(const uint32_t *)left);
	const struct profile_entry *b = profile_entry(profile, *(const uint32_t *)right);
	uint32_t shared = shared_depth(a, b);

	if (shared == a->depth || shared == b->depth)
		return (a->depth > b->depth) - (a->depth < b->depth);
	return a->frames[a->depth - 1 - shared] < b->frames[b->depth - 1 - shared] ? -1 : 1;
}

/* Sorted, most stacks are the one before with a few frames changed. Returns each one's place. */
static uint32_t *write_entries(const struct profile *profile, FILE *out)
{
	size_t count = profile_entry_count(profile);
	uint32_t *order = xcalloc(count, sizeof(*order)), *places = xcalloc(count, sizeof(*places));

	for (size_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(*order), entry_compare, (void *)profile);
	fputs(",\"entries\":[", out);
	for (size_t i = 0; i < count; i++) {
		const struct profile_entry *entry = profile_entry(profile, order[i]);
		uint32_t shared = i ? shared_depth(entry, profile_entry(profile, order[i - 1])) : 0;

		fprintf(out, "%s%" PRIu32 ",%" PRIu64 ",%" PRIu32 ",%" PRIu32 "%s", separator(i),
			entry->labels, entry->count, shared, entry->depth - shared,
			separator(entry->depth - shared));
		write_stack(entry->frames, entry->depth, shared, out);
		places[order[i]] = i;
	}
	fputc(']', out);
	free(order);
	return places;
}

static void write_samples(const struct profile *profile, size_t count, const uint32_t *places,
			  FILE *out)
{
	int64_t previous = 0;

	fputs(",\"samples\":[", out);
	for (size_t i = 0; i < count; i++) {
		const struct profile_tick *tick = profile_tick(profile, i);
		int64_t time = microseconds_in(profile, tick->time_ns);

		fprintf(out, "%s%" PRId64 ",%" PRIu32 ",%" PRIu32, separator(i), time - previous,
			places[tick->entry], tick->count);
		previous = time;
	}
	fputc(']', out);
}

static void write_pauses(const struct profile *profile, size_t count, FILE *out)
{
	fputs(",\"pauses\":[", out);
	for (size_t i = 0; i < count; i++) {
		const struct profile_event *event = profile_event(profile, i);

		fprintf(out,
			"%s{\"kind\":\"%s\",\"time_us\":%" PRId64 ",\"duration_us\":%" PRIu64
			",\"labels\":%" PRIu32 ",\"frames\":[",
			separator(i), event_kind_name(event->kind),
			microseconds_in(profile, event->time_ns), event->duration_ns / 1000,
			event->labels);
		write_stack(event->frames, event->depth, 0, out);
		write_value("],\"attributes\":", labels_value(&event->attributes), out);
		fputc('}', out);
	}
	fputc(']', out);
}

static void write_profile(const char *key, const struct profile *profile,
			  const struct format_options *options, FILE *out)
{
	bool timeline = !options->before;
	const struct profile_info *info = profile_about(profile);
	uint32_t *places;

	fprintf(out,
		",\"%s\":{\"period_ns\":%" PRIu64 ",\"start_ms\":%" PRIu64
		",\"duration_us\":%" PRIu64 ",\"overflow\":%" PRIu64,
		key, info->measure.period_ns, info->start_wall_ns / 1000000,
		info->duration_ns / 1000, profile_overflow(profile));
	write_value(",\"title\":", text_value(info->title), out);
	write_value(",\"tally\":", text_value(info->tally), out);
	write_value(",\"mode\":", text_value(info->measure.name), out);
	write_value(
		",\"unit\":",
		text_value(info->measure.unit == UNIT_PERIODS ? "" : measure_noun(&info->measure)),
		out);
	write_frames(profile, &options->shape.ownership, out);
	write_labels(profile, out);
	places = write_entries(profile, out);
	write_samples(profile, timeline ? profile_tick_count(profile) : 0, places, out);
	write_pauses(profile, timeline ? profile_event_count(profile) : 0, out);
	fputc('}', out);
	free(places);
}

void payload_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
	static const char *const bases[] = {
		[DIFF_SHARES] = "shares",
		[DIFF_AMOUNTS] = "amounts",
		[DIFF_RATES] = "rates",
	};

	write_value("{\"version\":", json_string(PYBPF_VERSION), out);
	write_value(",\"basis\":", json_string(bases[options->basis]), out);
	if (options->query)
		write_value(",\"query\":", json_incref(options->query), out);
	if (options->read_source)
		write_value(",\"sources\":", excerpts_collect(profile, options), out);
	write_profile("profile", profile, options, out);
	if (options->before)
		write_profile("before", options->before, options, out);
	fputc('}', out);
}
