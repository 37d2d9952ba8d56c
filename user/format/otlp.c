#include "format/otlp.h"

#include <string.h>

#include "base/table.h"
#include "base/text.h"

/* Field numbers, a message to a line. */
/* clang-format off */
enum {
	REQUEST_RESOURCE_PROFILES = 1, REQUEST_DICTIONARY,
	MAPPINGS = 1, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLES_END,
	GROUP_RESOURCE = 1, GROUP_SCOPE_PROFILES,
	RESOURCE_ATTRIBUTES = 1,
	SCOPED_SCOPE = 1, SCOPED_PROFILES,
	SCOPE_NAME = 1, SCOPE_VERSION,
	PROFILE_TYPE = 1, PROFILE_SAMPLES, PROFILE_TIME, PROFILE_DURATION, PROFILE_PERIOD_TYPE,
		PROFILE_PERIOD, PROFILE_ID,
	TYPE_NAME = 1, TYPE_UNIT,
	SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_LINK, SAMPLE_VALUES, SAMPLE_TIMES,
	STACK_LOCATIONS = 1,
	LINK_TRACE = 1, LINK_SPAN,
	MAPPING_START = 1, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE, MAPPING_ATTRIBUTES,
	LOCATION_MAPPING = 1, LOCATION_ADDRESS, LOCATION_LINES, LOCATION_ATTRIBUTES,
	LINE_FUNCTION = 1, LINE_NUMBER,
	FUNCTION_NAME = 1, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_FIRST_LINE,
	PAIR_KEY = 1, PAIR_VALUE,
	VALUE_TEXT = 1, VALUE_BOOL, VALUE_INTEGER,
	RESPONSE_PARTIAL = 1,
	PARTIAL_REJECTED = 1, PARTIAL_MESSAGE,
	STATUS_CODE = 1, STATUS_MESSAGE,
};
/* clang-format on */

/* The profiles of one process. */
enum series {
	SERIES_CPU,
	SERIES_OFF_CPU,
	SERIES_PAUSES, /* and on, by enum event_kind */
	SERIES_COUNT = SERIES_PAUSES + EVENT_WAIT + 1,
};

/*
 * OpenTelemetry's semantic conventions. Any other label describes the resource, under its
 * own name.
 */
static const struct convention {
	const char *label, *attribute;
	bool of_sample;
} conventions[] = {
	{ LABEL_SERVICE, "service.name", false },
	{ LABEL_VERSION, "service.version", false },
	{ LABEL_HOST, "host.name", false },
	{ LABEL_PID, "process.pid", false },
	{ LABEL_COMMAND, "process.command", false },
	{ LABEL_EXECUTABLE, "process.executable.path", false },
	{ LABEL_RUNTIME, "process.runtime.name", false },
	{ LABEL_RUNTIME_VERSION, "process.runtime.version", false },
	{ LABEL_CONTAINER, "container.id", false },
	{ LABEL_UNIT, "systemd.unit", false },
	{ LABEL_POD, "k8s.pod.name", false },
	{ LABEL_POD_UID, "k8s.pod.uid", false },
	{ LABEL_NAMESPACE, "k8s.namespace.name", false },
	{ LABEL_TID, "thread.id", true },
	{ LABEL_THREAD, "thread.name", true },
	{ LABEL_IDLE, "python.thread.idle", true },
	{ LABEL_INTERPRETER, "python.interpreter.id", true },
	{ "task", "python.task.name", true },
	{ LABEL_REQUEST, "python.request.name", true },
};

struct group {
	const struct interned *resource;
	struct protobuf samples[SERIES_COUNT];
};

/* What becomes of one set of labels. */
struct owner {
	size_t group;		    /* from 1; 0 until it is first used */
	struct protobuf attributes; /* a field of Sample */
};

struct encoder {
	const struct profile *profile;
	const struct profile_info *info;
	const struct otlp_options *options;
	struct protobuf dictionary;
	struct table tables[TABLES_END], resources;
	VEC(struct group) groups;
	struct owner *owners; /* by the profile's ids */
	uint64_t *locations;  /* likewise */
};

bool otlp_label_is_reserved(const char *key)
{
	/* A config may give a whole host one version, and was always free to use `request`. */
	if (!strcmp(key, LABEL_VERSION) || !strcmp(key, "service.version") ||
	    !strcmp(key, LABEL_REQUEST))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
		if (!strcmp(key, conventions[i].label) || !strcmp(key, conventions[i].attribute))
			return true;
	return text_starts_with(key, "pybpf.");
}

static struct convention convention_of(const struct encoder *encoder, const char *label)
{
	if ((encoder->options->fixed_version && !strcmp(label, LABEL_VERSION)) ||
	    (encoder->options->fixed_request && !strcmp(label, LABEL_REQUEST)))
		return (struct convention){ label, label, false };
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
		if (!strcmp(label, conventions[i].label))
			return conventions[i];
	return (struct convention){ label, label, false };
}

static uint64_t index_of_bytes(struct encoder *encoder, int table, const void *bytes, size_t size)
{
	size_t known = encoder->tables[table].count;
	uint64_t index = table_intern(&encoder->tables[table], bytes, size)->index;

	if (index == known)
		protobuf_bytes(&encoder->dictionary, table, bytes, size);
	return index;
}

/* Releases the message. */
static uint64_t index_of(struct encoder *encoder, int table, struct protobuf *message)
{
	uint64_t index = index_of_bytes(encoder, table, message->bytes.items, message->bytes.count);

	protobuf_release(message);
	return index;
}

static uint64_t string_index(struct encoder *encoder, const char *text)
{
	return text ? index_of_bytes(encoder, STRINGS, text, strlen(text)) : 0;
}

static void write_list_of_one(struct protobuf *out, uint32_t field, uint64_t number)
{
	size_t list = protobuf_begin(out, field);

	protobuf_varint(out, number);
	protobuf_end(out, list);
}

static void write_value(struct protobuf *out, const char *text, int64_t number)
{
	size_t value = protobuf_begin(out, PAIR_VALUE);

	if (text)
		protobuf_text(out, VALUE_TEXT, text);
	else
		protobuf_present(out, VALUE_INTEGER, number);
	protobuf_end(out, value);
}

static uint64_t attribute_index(struct encoder *encoder, const char *key, const char *text,
				int64_t number)
{
	struct protobuf pair = { 0 };

	protobuf_number(&pair, PAIR_KEY, string_index(encoder, key));
	write_value(&pair, text, number);
	return index_of(encoder, ATTRIBUTES, &pair);
}

static uint64_t mapping_index(struct encoder *encoder, const struct frame *frame)
{
	const char *library = frame->path ? frame->path : frame->file;
	struct protobuf mapping = { 0 };

	if (frame->kind != FRAME_NATIVE || !library)
		return 0;
	protobuf_number(&mapping, MAPPING_LIMIT, 1ULL << 48); /* an address is a file offset */
	protobuf_number(&mapping, MAPPING_FILE, string_index(encoder, library));
	if (frame->build_id)
		write_list_of_one(&mapping, MAPPING_ATTRIBUTES,
				  attribute_index(encoder, "process.executable.build_id.gnu",
						  frame->build_id, 0));
	return index_of(encoder, MAPPINGS, &mapping);
}

static uint64_t function_index(struct encoder *encoder, const struct frame *frame)
{
	const char *file = frame->kind == FRAME_PYTHON && frame->path ? frame->path : frame->file;
	struct protobuf function = { 0 };

	protobuf_number(&function, FUNCTION_NAME, string_index(encoder, frame->name));
	protobuf_number(&function, FUNCTION_FILE, string_index(encoder, file));
	protobuf_number(&function, FUNCTION_FIRST_LINE, frame->first_line);
	return index_of(encoder, FUNCTIONS, &function);
}

static uint64_t location_index(struct encoder *encoder, const struct frame *frame)
{
	/* The conventions have no type for PyPy's frames, nor for markers. */
	static const char *const types[] = { [FRAME_PYTHON] = "cpython",
					     [FRAME_NATIVE] = "native",
					     [FRAME_KERNEL] = "kernel",
					     [FRAME_MARKER] = "cpython" };
	struct protobuf location = { 0 };
	size_t line;

	protobuf_number(&location, LOCATION_MAPPING, mapping_index(encoder, frame));
	protobuf_number(&location, LOCATION_ADDRESS, frame->offset);
	line = protobuf_begin(&location, LOCATION_LINES);
	protobuf_number(&location, LINE_FUNCTION, function_index(encoder, frame));
	protobuf_number(&location, LINE_NUMBER, frame->line);
	protobuf_end(&location, line);
	write_list_of_one(&location, LOCATION_ATTRIBUTES,
			  attribute_index(encoder, "profile.frame.type", types[frame->kind], 0));
	return index_of(encoder, LOCATIONS, &location);
}

static uint64_t stack_index(struct encoder *encoder, const uint32_t *frames, uint32_t depth)
{
	struct protobuf stack = { 0 };
	size_t list;

	if (!depth)
		return 0;
	list = protobuf_begin(&stack, STACK_LOCATIONS);
	for (uint32_t i = 0; i < depth; i++) {
		uint64_t *known = &encoder->locations[frames[i]];

		if (!*known)
			*known =
				location_index(encoder, profile_frame(encoder->profile, frames[i]));
		protobuf_varint(&stack, *known);
	}
	protobuf_end(&stack, list);
	return index_of(encoder, STACKS, &stack);
}

static uint64_t link_index(struct encoder *encoder, const struct span_ids *span)
{
	struct protobuf link = { 0 };

	protobuf_bytes(&link, LINK_TRACE, span->trace, sizeof(span->trace));
	protobuf_bytes(&link, LINK_SPAN, span->span, sizeof(span->span));
	return index_of(encoder, LINKS, &link);
}

static void owner_fill(struct encoder *encoder, struct owner *owner, const struct labels *labels)
{
	size_t list = protobuf_begin(&owner->attributes, SAMPLE_ATTRIBUTES);
	struct protobuf resource = { 0 };
	const struct interned *item;

	vec_for_each(&labels->list, label) {
		struct convention convention = convention_of(encoder, label->key);
		size_t pair;

		if (convention.of_sample) {
			protobuf_varint(&owner->attributes,
					attribute_index(encoder, convention.attribute, label->text,
							label->number));
			continue;
		}
		pair = protobuf_begin(&resource, RESOURCE_ATTRIBUTES);
		protobuf_text(&resource, PAIR_KEY, convention.attribute);
		write_value(&resource, label->text, label->number);
		protobuf_end(&resource, pair);
	}
	protobuf_end(&owner->attributes, list);
	item = table_intern(&encoder->resources, resource.bytes.items, resource.bytes.count);
	if (item->index == encoder->groups.count)
		vec_push(&encoder->groups, (struct group){ .resource = item });
	owner->group = item->index + 1;
	protobuf_release(&resource);
}

/* `entry->count` is the value. A link or a time of 0 is left out. */
static void add_sample(struct encoder *encoder, enum series series,
		       const struct profile_entry *entry, uint64_t link, uint64_t wall_ns)
{
	struct owner *owner = &encoder->owners[entry->labels];
	struct protobuf *out;
	size_t sample;

	if (!owner->group)
		owner_fill(encoder, owner, profile_labels(encoder->profile, entry->labels));
	out = &encoder->groups.items[owner->group - 1].samples[series];
	sample = protobuf_begin(out, PROFILE_SAMPLES);
	protobuf_number(out, SAMPLE_STACK, stack_index(encoder, entry->frames, entry->depth));
	protobuf_append(out, owner->attributes.bytes.items, owner->attributes.bytes.count);
	protobuf_number(out, SAMPLE_LINK, link);
	write_list_of_one(out, SAMPLE_VALUES, entry->count);
	if (wall_ns)
		protobuf_bytes(out, SAMPLE_TIMES, &(uint64_t){ htole64(wall_ns) }, sizeof(wall_ns));
	protobuf_end(out, sample);
}

/* Adds `count` of the samples of an entry. */
static void add_time(struct encoder *encoder, uint32_t id, uint64_t count, uint64_t link)
{
	struct profile_entry entry = *profile_entry(encoder->profile, id);
	bool waiting = profile_entry_waits(encoder->profile, &entry);

	entry.count = waiting ? count * encoder->info->measure.period_ns : count;
	if (entry.count)
		add_sample(encoder, waiting ? SERIES_OFF_CPU : SERIES_CPU, &entry, link, 0);
}

static void add_samples(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	const struct profile_info *info = encoder->info;

	for (size_t i = 0; i < profile_entry_count(profile); i++)
		add_time(encoder, i, profile_unlinked(profile, i), 0);
	for (uint32_t id = 1; id <= profile_link_count(profile); id++) {
		const struct profile_link *link = profile_link(profile, id);

		add_time(encoder, link->entry, link->count, link_index(encoder, &link->span));
	}
	for (size_t i = 0; i < profile_event_count(profile); i++) {
		const struct profile_event *event = profile_event(profile, i);
		uint64_t end = event->time_ns + event->duration_ns;

		if (!otlp_carries(event->kind))
			continue;
		/* A pause belongs to the window in which it ended. */
		end = MIN(MAX(end, info->start_ns), info->start_ns + info->duration_ns - 1);
		add_sample(encoder, SERIES_PAUSES + event->kind,
			   &(struct profile_entry){ event->frames, event->depth, event->labels,
						    event->duration_ns },
			   0, end - info->start_ns + info->start_wall_ns);
	}
}

static void write_type(struct encoder *encoder, struct protobuf *out, uint32_t field,
		       const char *name, const char *unit)
{
	size_t type = protobuf_begin(out, field);

	protobuf_number(out, TYPE_NAME, string_index(encoder, name));
	protobuf_number(out, TYPE_UNIT, string_index(encoder, unit));
	protobuf_end(out, type);
}

/*
 * Pyroscope and Parca refuse a profile that has no period type. Pyroscope knows off_cpu by its
 * period of 0, and names any other kind after its period type, if it has a period.
 */
static void write_period(struct encoder *encoder, enum series series, const char *type,
			 struct protobuf *out)
{
	write_type(encoder, out, PROFILE_PERIOD_TYPE, series == SERIES_CPU ? "cpu" : type,
		   "nanoseconds");
	if (series == SERIES_CPU)
		protobuf_number(out, PROFILE_PERIOD, encoder->info->measure.period_ns);
	else if (series != SERIES_OFF_CPU)
		protobuf_number(out, PROFILE_PERIOD, 1);
}

static void write_profile(struct encoder *encoder, const struct group *group, enum series series,
			  struct protobuf *out)
{
	static const char *const types[SERIES_COUNT] = { "samples",  "off_cpu",	 "loop_stall",
							 "gil_wait", "gc_pause", "long_wait" };
	const struct profile_info *info = encoder->info;
	size_t profile = protobuf_begin(out, SCOPED_PROFILES);
	uint64_t who = hash_bytes(group->resource->bytes, group->resource->size,
				  encoder->options->part * SERIES_COUNT + series);

	write_type(encoder, out, PROFILE_TYPE, types[series], series ? "nanoseconds" : "count");
	protobuf_append(out, group->samples[series].bytes.items,
			group->samples[series].bytes.count);
	protobuf_fixed64(out, PROFILE_TIME, info->start_wall_ns);
	protobuf_number(out, PROFILE_DURATION, info->duration_ns);
	write_period(encoder, series, types[series], out);
	protobuf_bytes(out, PROFILE_ID, (uint64_t[]){ who, hash_number(info->start_wall_ns) }, 16);
	protobuf_end(out, profile);
}

static void write_group(struct encoder *encoder, struct group *group, struct protobuf *out)
{
	size_t whole = protobuf_begin(out, REQUEST_RESOURCE_PROFILES), scoped, scope;

	protobuf_bytes(out, GROUP_RESOURCE, group->resource->bytes, group->resource->size);
	scoped = protobuf_begin(out, GROUP_SCOPE_PROFILES);
	scope = protobuf_begin(out, SCOPED_SCOPE);
	protobuf_text(out, SCOPE_NAME, "pybpf");
	protobuf_text(out, SCOPE_VERSION, PYBPF_VERSION);
	protobuf_end(out, scope);
	for (int series = 0; series < SERIES_COUNT; series++) {
		if (group->samples[series].bytes.count)
			write_profile(encoder, group, series, out);
		protobuf_release(&group->samples[series]);
	}
	protobuf_end(out, scoped);
	protobuf_end(out, whole);
}

void otlp_encode(const struct profile *profile, const struct otlp_options *options,
		 struct protobuf *out)
{
	struct encoder encoder = {
		.profile = profile,
		.options = options,
		.info = profile_about(profile),
		.owners = xcalloc(profile_labels_count(profile), sizeof(*encoder.owners)),
		.locations = xcalloc(profile_frame_count(profile), sizeof(*encoder.locations)),
	};

	for (int table = MAPPINGS; table < TABLES_END; table++)
		index_of_bytes(&encoder, table, "", 0);
	add_samples(&encoder);
	vec_for_each(&encoder.groups, group)
		write_group(&encoder, group, out);
	protobuf_bytes(out, REQUEST_DICTIONARY, encoder.dictionary.bytes.items,
		       encoder.dictionary.bytes.count);

	for (size_t i = 0; i < profile_labels_count(profile); i++)
		protobuf_release(&encoder.owners[i].attributes);
	for (int table = MAPPINGS; table < TABLES_END; table++)
		table_release(&encoder.tables[table], free);
	table_release(&encoder.resources, free);
	protobuf_release(&encoder.dictionary);
	vec_release(&encoder.groups);
	free(encoder.owners);
	free(encoder.locations);
}

/* All zeroes where it is absent, or where this is no message at all. */
static struct protobuf_field field_of(struct protobuf_reader in, uint32_t id)
{
	struct protobuf_field field, found = { 0 };

	while (protobuf_next(&in, &field))
		if (field.id == id)
			found = field;
	return in.broken ? (struct protobuf_field){ 0 } : found;
}

static char *text_of(struct protobuf_reader in, uint32_t id)
{
	struct protobuf_reader text = field_of(in, id).bytes;

	return text.at == text.end ? NULL : text_printable_bytes(text.at, text.end - text.at);
}

uint64_t otlp_rejected(const void *body, size_t size, char **why)
{
	struct protobuf_reader in = { body, (const uint8_t *)body + size, false };
	struct protobuf_reader partial = field_of(in, RESPONSE_PARTIAL).bytes;

	*why = text_of(partial, PARTIAL_MESSAGE);
	return field_of(partial, PARTIAL_REJECTED).number;
}

char *otlp_status_message(const void *body, size_t size)
{
	return text_of((struct protobuf_reader){ body, (const uint8_t *)body + size, false },
		       STATUS_MESSAGE);
}
