#include "format/pprof_index.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "format/pprof.h"

#define RECORDS_MAX (1 << 22)
#define WORK_MAX (1ULL << 30)
#define TYPES_MAX 64

void pprof_damaged(struct pprof_index *index, const char *problem)
{
	if (!index->problem)
		index->problem = problem;
}

void pprof_past_limit(struct pprof_index *index, const char *problem)
{
	index->past_limit |= !index->problem;
	pprof_damaged(index, problem);
}

void pprof_spend(struct pprof_index *index, uint64_t work)
{
	index->work += work;
	if (index->work > WORK_MAX)
		pprof_past_limit(index, "its stacks and names expand to over 2^30 items");
}

void pprof_numbers(struct pprof_index *index, struct protobuf_reader in, uint64_t *numbers,
		   size_t count)
{
	struct protobuf_field field;

	memset(numbers, 0, count * sizeof(*numbers));
	pprof_spend(index, (in.end - in.at) / 4);
	while (protobuf_next(&in, &field))
		if (field.id < count)
			numbers[field.id] = field.number;
	if (in.broken)
		pprof_damaged(index, "a record is malformed");
}

bool pprof_next_element(struct pprof_index *index, struct protobuf_field *field, uint64_t *number)
{
	if (!field->delimited) {
		*number = field->number;
		field->delimited = true;
		return true;
	}
	if (protobuf_next_varint(&field->bytes, number))
		return true;
	if (field->bytes.broken)
		pprof_damaged(index, "a list of numbers is malformed");
	return false;
}

static void table_add(struct pprof_index *index, struct pprof_table *table, uint64_t id,
		      struct protobuf_reader bytes)
{
	if (table->list.count == RECORDS_MAX)
		pprof_past_limit(index, "a table has over 4194304 records");
	else
		vec_push(&table->list, (struct pprof_record){ .id = id, .bytes = bytes });
}

/* Mappings, locations and functions all have their id in field 1. */
static void table_add_by_id(struct pprof_index *index, struct pprof_table *table,
			    struct protobuf_reader bytes)
{
	uint64_t numbers[2];

	pprof_numbers(index, bytes, numbers, ARRAY_SIZE(numbers));
	table_add(index, table, numbers[1], bytes);
}

static int record_compare(const void *left, const void *right)
{
	const struct pprof_record *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static void table_sort(struct pprof_table *table)
{
	for (size_t i = 1; i < table->list.count; i++) {
		if (table->list.items[i - 1].id > table->list.items[i].id) {
			vec_sort(&table->list, record_compare);
			return;
		}
	}
}

/* Most producers number from 1, with no gaps. */
static struct pprof_record *table_get(const struct pprof_table *table, uint64_t id)
{
	if (!table->list.count)
		return NULL;
	if (id - 1 < table->list.count && table->list.items[id - 1].id == id)
		return &table->list.items[id - 1];
	return bsearch(&(struct pprof_record){ .id = id }, table->list.items, table->list.count,
		       sizeof(struct pprof_record), record_compare);
}

static void index_field(struct pprof_index *index, struct protobuf_field *field)
{
	uint64_t comment;

	switch (field->id) {
	case PPROF_SAMPLE_TYPE:
		table_add(index, &index->types, 0, field->bytes);
		break;
	case PPROF_MAPPING:
		table_add_by_id(index, &index->mappings, field->bytes);
		break;
	case PPROF_LOCATION:
		table_add_by_id(index, &index->locations, field->bytes);
		break;
	case PPROF_FUNCTION:
		table_add_by_id(index, &index->functions, field->bytes);
		break;
	case PPROF_STRING:
		table_add(index, &index->strings, 0, field->bytes);
		break;
	case PPROF_COMMENT:
		while (!index->problem && pprof_next_element(index, field, &comment))
			table_add(index, &index->comments, comment, field->bytes);
		break;
	case PPROF_TIME:
		index->time_ns = field->number;
		break;
	case PPROF_DURATION:
		index->duration_ns = field->number;
		break;
	case PPROF_PERIOD_TYPE:
		index->period_type = field->bytes;
		break;
	case PPROF_PERIOD:
		index->period = field->number;
		break;
	case PPROF_DEFAULT_TYPE:
		index->default_type = field->number;
		break;
	}
}

void pprof_index_build(struct pprof_index *index, struct protobuf_reader in)
{
	struct protobuf_field field;

	while (!index->problem && protobuf_next(&in, &field))
		index_field(index, &field);
	if (in.broken)
		pprof_damaged(index, "it breaks off in the middle of a record");
	if (!index->strings.list.count || !index->types.list.count)
		pprof_damaged(index, "it lacks a string table or a sample type");
	if (index->types.list.count > TYPES_MAX)
		pprof_past_limit(index, "it has over 64 sample types");
	table_sort(&index->mappings);
	table_sort(&index->locations);
	table_sort(&index->functions);
}

void pprof_index_release(struct pprof_index *index)
{
	vec_for_each(&index->strings.list, string)
		free(string->text);
	vec_release(&index->types.list);
	vec_release(&index->mappings.list);
	vec_release(&index->locations.list);
	vec_release(&index->functions.list);
	vec_release(&index->strings.list);
	vec_release(&index->comments.list);
	vec_release(&index->frames);
}

const char *pprof_string(struct pprof_index *index, uint64_t id)
{
	struct pprof_record *string;
	size_t size;

	if (id >= index->strings.list.count) {
		pprof_damaged(index, "it refers to a string that it does not have");
		return "";
	}
	string = &index->strings.list.items[id];
	size = string->bytes.end - string->bytes.at;
	if (size > READ_NAME_MAX) {
		pprof_past_limit(index, "a name is over 64 KiB");
		return "";
	}
	if (!string->text)
		string->text = text_printable_bytes(string->bytes.at, size);
	pprof_spend(index, size / 4);
	return string->text;
}

static const char *optional_string(struct pprof_index *index, uint64_t id)
{
	const char *text = pprof_string(index, id);

	return *text ? text : NULL;
}

/* Zeroes for the id 0, which means none. */
static void record_numbers(struct pprof_index *index, const struct pprof_table *table, uint64_t id,
			   uint64_t *numbers, size_t count)
{
	const struct pprof_record *record = id ? table_get(table, id) : NULL;

	if (id && !record)
		pprof_damaged(index, "it refers to a function or mapping that it does not have");
	pprof_numbers(index, record ? record->bytes : (struct protobuf_reader){ 0 }, numbers,
		      count);
}

/* What a location's mapping says of its frames. */
struct place {
	char *object; /* owned */
	const char *build_id;
	uint64_t offset, hidden;
	uint8_t flags;
};

static void cut_flag(struct place *place, const char *suffix, enum frame_flags flag)
{
	if (text_ends_with(place->object, suffix)) {
		place->object[strlen(place->object) - strlen(suffix)] = '\0';
		place->flags |= flag;
	}
}

static struct place place_of(struct pprof_index *index, uint64_t mapping_id, uint64_t address)
{
	uint64_t mapping[PPROF_MAPPING_BUILD_ID + 1];
	struct place place = { .offset = address };

	record_numbers(index, &index->mappings, mapping_id, mapping, ARRAY_SIZE(mapping));
	place.object = xstrdup(pprof_string(index, mapping[PPROF_MAPPING_FILE]));
	place.build_id = optional_string(index, mapping[PPROF_MAPPING_BUILD_ID]);
	if (index->ours) {
		place.hidden = mapping[PPROF_MAPPING_OFFSET];
		cut_flag(&place, "_[i]", FRAME_INLINED);
		cut_flag(&place, "_[j]", FRAME_JIT);
	} else {
		place.offset += mapping[PPROF_MAPPING_OFFSET] - mapping[PPROF_MAPPING_START];
	}
	return place;
}

static void complete_own_frame(struct frame *frame, const struct place *place)
{
	frame->offset = place->offset;
	frame->flags = place->flags;
	frame->build_id = place->build_id;
	if (!strcmp(place->object, PPROF_PYTHON)) {
		frame->kind = FRAME_PYTHON;
		frame->path = frame->file;
		/* The cut must not fall inside a character. */
		if (frame->file && place->hidden < strlen(frame->file) &&
		    (frame->file[place->hidden] & 0xc0) != 0x80)
			frame->file += place->hidden;
	} else if (!strcmp(place->object, PPROF_KERNEL)) {
		frame->kind = FRAME_KERNEL;
	} else if (!strcmp(place->object, PPROF_MARKER)) {
		frame->kind = FRAME_MARKER;
	} else {
		frame->kind = FRAME_NATIVE;
		frame->path = strcmp(place->object, PPROF_NATIVE) ? place->object : NULL;
	}
}

static void complete_foreign_frame(struct frame *frame, const struct place *place)
{
	frame->kind = frame_kind_of_file(frame->file);
	if (text_starts_with(place->object, "[kernel")) {
		frame->kind = FRAME_KERNEL;
	} else if (frame->kind == FRAME_PYTHON) {
		frame->path = frame->file;
	} else if (*text_basename(place->object)) {
		frame->path = place->object;
		frame->build_id = place->build_id;
		if (!frame->file)
			frame->file = text_basename(place->object);
	}
}

static void add_frame(struct pprof_index *index, const struct place *place,
		      struct protobuf_reader line_bytes)
{
	uint64_t line[PPROF_LINE_NUMBER + 1], function[PPROF_FUNCTION_FIRST_LINE + 1];
	struct frame frame = { 0 };
	char address[24], *subject;

	pprof_numbers(index, line_bytes, line, ARRAY_SIZE(line));
	record_numbers(index, &index->functions, line[PPROF_LINE_FUNCTION], function,
		       ARRAY_SIZE(function));
	frame.name = optional_string(index, function[PPROF_FUNCTION_NAME]);
	frame.file = optional_string(index, function[PPROF_FUNCTION_FILE]);
	if (line[PPROF_LINE_NUMBER] <= UINT32_MAX)
		frame.line = line[PPROF_LINE_NUMBER];
	if (function[PPROF_FUNCTION_FIRST_LINE] <= UINT32_MAX)
		frame.first_line = function[PPROF_FUNCTION_FIRST_LINE];
	if (!frame.name)
		frame.name = optional_string(index, function[PPROF_FUNCTION_SYSTEM_NAME]);
	if (!frame.name) {
		snprintf(address, sizeof(address), "0x%" PRIx64, place->offset);
		frame.name = address;
		frame.offset = place->offset;
	}
	(index->ours ? complete_own_frame : complete_foreign_frame)(&frame, place);
	subject = frame_restore_marker(&frame);
	pprof_spend(index, 32 + strlen(place->object) / 4 +
				   (place->build_id ? strlen(place->build_id) / 4 : 0));
	vec_push(&index->frames, profile_put_frame(index->profile, &frame));
	free(subject);
}

/* It has several lines where a compiler inlined, and none where it has no symbol. */
static void resolve_location(struct pprof_index *index, struct pprof_record *location)
{
	uint64_t numbers[PPROF_LOCATION_ADDRESS + 1];
	struct protobuf_reader in = location->bytes;
	struct protobuf_field field;
	struct place place;

	pprof_numbers(index, in, numbers, ARRAY_SIZE(numbers));
	place = place_of(index, numbers[PPROF_LOCATION_MAPPING], numbers[PPROF_LOCATION_ADDRESS]);
	location->first = index->frames.count;
	while (!index->problem && protobuf_next(&in, &field))
		if (field.id == PPROF_LOCATION_LINE)
			add_frame(index, &place, field.bytes);
	if (index->frames.count == location->first)
		add_frame(index, &place, (struct protobuf_reader){ 0 });
	location->count = index->frames.count - location->first;
	free(place.object);
}

const struct pprof_record *pprof_location(struct pprof_index *index, uint64_t id)
{
	struct pprof_record *location = table_get(&index->locations, id);

	if (!location)
		pprof_damaged(index, "it refers to a location that it does not have");
	else if (!location->count)
		resolve_location(index, location);
	return index->problem ? NULL : location;
}
