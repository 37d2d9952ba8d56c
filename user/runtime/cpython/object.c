#include "runtime/cpython/object.h"

#include <string.h>

#include "runtime/cpython/build.h"
#include "runtime/cpython/str.h"

#define ITEMS_MAX (1 << 24)
#define LENGTH_MAX (1ULL << 40)
#define LOOKUP_MAX 65536
#define PROBES_MAX 256
#define BATCH 256
#define INTERPRETERS_MAX 1024
#define THREAD_STATES_MAX 65536
#define BASES_MAX 32
#define MEMBERS_MAX 256
#define PAGE_MIN 4096

#define FLAG_HEAP_TYPE (1 << 9)
#define FLAG_TYPE_SUBCLASS (1U << 31)
#define MEMBER_OBJECT 6
#define MEMBER_OBJECT_EX 16
#define INT_HASH_MODULUS ((1ULL << 61) - 1)

static const CPYTHON_ROW(struct cpython_object_layout) rows[] = {
#include "runtime/cpython/rows/object.inc"
};

struct cpython_heap cpython_heap_of(const struct instance *instance)
{
	struct cpython_heap heap = { .instance = instance };

	cpython_table_read(cpython_build(instance->interpreter), rows, &heap.layout);
	return heap;
}

static bool copy(const struct cpython_heap *heap, uint64_t address, void *to, size_t size)
{
	return !memory_read(&heap->instance->memory, address, to, size);
}

/* A C string may end just before a page that is not there. */
static bool copy_name(const struct cpython_heap *heap, uint64_t address, char *to, size_t size)
{
	memset(to, 0, size);
	return copy(heap, address, to, size - 1) ||
	       copy(heap, address, to, MIN(size - 1, PAGE_MIN - address % PAGE_MIN));
}

static enum object_kind kind_of(const struct cpython_type *type)
{
	static const struct {
		const char *name;
		unsigned int subclass_bit;
		enum object_kind kind;
	} kinds[] = {
		{ "NoneType", 0, OBJECT_NONE }, { "bool", 0, OBJECT_BOOL },
		{ "float", 0, OBJECT_FLOAT },	{ "set", 0, OBJECT_SET },
		{ "frozenset", 0, OBJECT_SET }, { "cell", 0, OBJECT_CELL },
		{ NULL, 24, OBJECT_INT },	{ NULL, 25, OBJECT_LIST },
		{ NULL, 26, OBJECT_TUPLE },	{ NULL, 27, OBJECT_BYTES },
		{ NULL, 28, OBJECT_STR },	{ NULL, 29, OBJECT_DICT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].name
			    ? !(type->flags & FLAG_HEAP_TYPE) && !strcmp(type->name, kinds[i].name)
			    : type->flags >> kinds[i].subclass_bit & 1)
			return kinds[i].kind;
	return OBJECT_OTHER;
}

enum object_kind cpython_kind(const struct cpython_heap *heap, uint64_t object,
			      struct cpython_type *type)
{
	const struct cpython_object_layout *layout = &heap->layout;
	struct cpython_type unwanted;
	uint64_t words[32], metatype;

	type = type ?: &unwanted;
	*type = (struct cpython_type){ 0 };
	if (!object || object % 8 ||
	    MAX(MAX(layout->type_flags, layout->type_name), layout->object_type) >= sizeof(words))
		return OBJECT_UNREADABLE;
	type->address = cpython_word(heap, object + layout->object_type);
	if (!copy(heap, type->address, words, sizeof(words)))
		return OBJECT_UNREADABLE;
	type->flags = words[layout->type_flags / 8];

	/* Freed memory is full of pointers, but few lead to something whose own type is a type. */
	metatype = words[layout->object_type / 8];
	if (!(cpython_word(heap, metatype + layout->type_flags) & FLAG_TYPE_SUBCLASS) ||
	    !copy_name(heap, words[layout->type_name / 8], type->name, sizeof(type->name)))
		return OBJECT_UNREADABLE;
	return kind_of(type);
}

bool cpython_type_is(const struct cpython_heap *heap, uint64_t object, const char *name)
{
	struct cpython_type type;

	return cpython_kind(heap, object, &type) && !strcmp(type.name, name);
}

ssize_t cpython_digits(const struct cpython_heap *heap, uint64_t object, uint32_t *digits,
		       size_t limit, bool *negative)
{
	enum object_kind kind = cpython_kind(heap, object, NULL);
	uint64_t body = object + heap->layout.object_body, size;

	if ((kind != OBJECT_INT && kind != OBJECT_BOOL) || !copy(heap, body, &size, sizeof(size)))
		return -1;
	if (heap->layout.int_is_tagged) {
		*negative = (size & 3) == 2;
		size >>= 3;
	} else {
		*negative = (int64_t)size < 0;
		size = *negative ? -size : size;
	}
	if (size > LENGTH_MAX || !copy(heap, body + 8, digits, MIN(size, limit) * sizeof(*digits)))
		return -1;
	return size;
}

bool cpython_int(const struct cpython_heap *heap, uint64_t object, int64_t *value)
{
	uint32_t digits[3] = { 0 };
	bool negative;
	ssize_t count = cpython_digits(heap, object, digits, ARRAY_SIZE(digits), &negative);

	if (count < 0 || count > 3 || digits[2] >> 3)
		return false;
	*value = (int64_t)digits[2] << 60 | (int64_t)digits[1] << 30 | digits[0];
	if (negative)
		*value = -*value;
	return true;
}

bool cpython_float(const struct cpython_heap *heap, uint64_t object, double *value)
{
	return cpython_kind(heap, object, NULL) == OBJECT_FLOAT &&
	       copy(heap, object + heap->layout.object_body, value, sizeof(*value));
}

char *cpython_text(const struct cpython_heap *heap, uint64_t object, size_t limit)
{
	if (cpython_kind(heap, object, NULL) != OBJECT_STR)
		return NULL;
	return cpython_str_read(heap->instance, object, limit, NULL);
}

bool cpython_text_is(const struct cpython_heap *heap, uint64_t object, const char *text)
{
	const struct cpython_layout *layout = &heap->instance->interpreter->layout.cpython;
	char bytes[CPYTHON_HEADER_MAX + 128];
	uint64_t length = strlen(text), size = layout->str_ascii_data + length + 1;

	return size <= sizeof(bytes) && copy(heap, object, bytes, size) &&
	       !memcmp(bytes + layout->str_length, &length, sizeof(length)) &&
	       !memcmp(bytes + layout->str_ascii_data, text, length + 1);
}

/* A table may be all holes, and a wish for a few items must not cost a pass over the whole. */
static size_t slots_to_scan(uint64_t slots, size_t limit)
{
	return MIN(slots, LOOKUP_MAX + MIN(limit, ITEMS_MAX / 16) * 16);
}

static ssize_t set_items(const struct cpython_heap *heap, uint64_t set, size_t limit,
			 address_list *items)
{
	uint64_t used = cpython_word(heap, set + heap->layout.set_used);
	uint64_t slots = slots_to_scan(cpython_word(heap, set + heap->layout.set_mask) + 1, limit);
	uint64_t table = cpython_word(heap, set + heap->layout.set_table);
	struct {
		uint64_t key;
		int64_t hash; /* -1 where an item has been removed */
	} batch[BATCH];

	if (used > LENGTH_MAX)
		return -1;
	limit = MIN(limit, used);
	for (size_t at = 0; at < slots && limit; at += BATCH) {
		size_t count = MIN(slots - at, BATCH);

		if (!copy(heap, table + at * sizeof(*batch), batch, count * sizeof(*batch)))
			return -1;
		for (size_t i = 0; i < count && limit; i++) {
			if (batch[i].key && batch[i].hash != -1) {
				vec_push(items, batch[i].key);
				limit--;
			}
		}
	}
	return used;
}

/* The length of a tuple or list, and where its items are. */
static ssize_t locate_items(const struct cpython_heap *heap, uint64_t object, enum object_kind kind,
			    uint64_t *array)
{
	uint64_t length = cpython_word(heap, object + heap->layout.object_body);

	if ((kind != OBJECT_TUPLE && kind != OBJECT_LIST) || length > LENGTH_MAX)
		return -1;
	*array = kind == OBJECT_TUPLE ? object + heap->layout.tuple_items
				      : cpython_word(heap, object + heap->layout.list_items);
	return length;
}

ssize_t cpython_items(const struct cpython_heap *heap, uint64_t object, size_t limit,
		      address_list *items)
{
	enum object_kind kind = cpython_kind(heap, object, NULL);
	uint64_t array;
	ssize_t length;

	limit = MIN(limit, ITEMS_MAX);
	if (kind == OBJECT_SET)
		return set_items(heap, object, limit, items);
	length = locate_items(heap, object, kind, &array);
	if (length <= 0 || !limit)
		return length;
	limit = MIN(limit, (size_t)length);
	vec_reserve(items, items->count + limit);
	if (!copy(heap, array, items->items + items->count, limit * sizeof(*items->items)))
		return -1;
	items->count += limit;
	return length;
}

uint64_t cpython_item(const struct cpython_heap *heap, uint64_t object, size_t index)
{
	uint64_t array;
	ssize_t length = locate_items(heap, object, cpython_kind(heap, object, NULL), &array);

	return length > 0 && index < (size_t)length ? cpython_word(heap, array + 8 * index) : 0;
}

/* A dict's hash table, or the one that the instances of a class share. */
struct keys {
	uint64_t size, count; /* of the indices, and of the entries */
	uint64_t indices, entries;
	uint64_t values; /* where they are kept apart from the keys, or 0 */
	unsigned int index_width;
	unsigned int entry_words; /* an entry ends in its key and its value */
};

static bool keys_read(const struct cpython_heap *heap, uint64_t address, uint64_t values,
		      struct keys *keys)
{
	const struct cpython_object_layout *layout = &heap->layout;
	uint8_t header[40];

	if (!copy(heap, address, header, sizeof(header)))
		return false;
	memcpy(&keys->count, header + layout->keys_count, sizeof(keys->count));
	if (layout->keys_size)
		memcpy(&keys->size, header + layout->keys_size, sizeof(keys->size));
	else
		keys->size = 1ULL << header[layout->keys_log2_size] % 64;
	keys->index_width = keys->size <= 0xff ? 1 : keys->size <= 0xffff ? 2 : 4;
	keys->entry_words = layout->keys_kind && header[layout->keys_kind] ? 2 : 3;
	keys->indices = address + layout->keys_indices;
	keys->entries = keys->indices + keys->size * keys->index_width;
	keys->values = values ? values + layout->values_items : 0;
	return keys->size && keys->size <= UINT32_MAX && keys->count <= keys->size;
}

static bool keys_of_dict(const struct cpython_heap *heap, uint64_t dict, struct keys *keys)
{
	return cpython_kind(heap, dict, NULL) == OBJECT_DICT &&
	       keys_read(heap, cpython_word(heap, dict + heap->layout.dict_keys),
			 cpython_word(heap, dict + heap->layout.dict_values), keys);
}

/* Adds the live ones of up to BATCH entries. */
static bool keys_copy(const struct cpython_heap *heap, const struct keys *keys, size_t first,
		      size_t count, entry_list *entries)
{
	uint64_t words[3 * BATCH], values[BATCH];
	size_t stride = keys->entry_words;

	if (!copy(heap, keys->entries + 8 * stride * first, words, 8 * stride * count) ||
	    (keys->values && !copy(heap, keys->values + 8 * first, values, 8 * count)))
		return false;
	for (size_t i = 0; i < count; i++) {
		const uint64_t *pair = words + stride * (i + 1) - 2;
		struct cpython_entry entry = { pair[0], keys->values ? values[i] : pair[1] };

		if (entry.key && entry.value)
			vec_push(entries, entry);
	}
	return true;
}

static bool keys_list(const struct cpython_heap *heap, const struct keys *keys, size_t limit,
		      entry_list *entries)
{
	size_t end = entries->count + MIN(limit, ITEMS_MAX);
	size_t count = slots_to_scan(keys->count, limit);

	for (size_t at = 0; at < count && entries->count < end; at += BATCH)
		if (!keys_copy(heap, keys, at, MIN(count - at, BATCH), entries))
			return false;
	entries->count = MIN(entries->count, end);
	return true;
}

ssize_t cpython_entries(const struct cpython_heap *heap, uint64_t dict, size_t limit,
			entry_list *entries)
{
	uint64_t used = cpython_word(heap, dict + heap->layout.object_body);
	struct keys keys;

	if (used > LENGTH_MAX || !keys_of_dict(heap, dict, &keys) ||
	    !keys_list(heap, &keys, limit, entries))
		return -1;
	return used;
}

static uint64_t keys_lookup(const struct cpython_heap *heap, const struct keys *keys,
			    const char *key)
{
	entry_list entries = { 0 };
	uint64_t value = 0;

	keys_list(heap, keys, LOOKUP_MAX, &entries);
	for (size_t i = 0; i < entries.count && !value; i++)
		if (cpython_text_is(heap, entries.items[i].key, key))
			value = entries.items[i].value;
	vec_release(&entries);
	return value;
}

uint64_t cpython_lookup(const struct cpython_heap *heap, uint64_t dict, const char *key)
{
	struct keys keys;

	return keys_of_dict(heap, dict, &keys) ? keys_lookup(heap, &keys, key) : 0;
}

uint64_t cpython_lookup_int(const struct cpython_heap *heap, uint64_t dict, uint64_t key)
{
	uint64_t hash = key % INT_HASH_MODULUS, perturb = hash, slot = hash;
	struct keys keys;

	if (!keys_of_dict(heap, dict, &keys) || keys.entry_words != 3)
		return 0;
	for (int probes = 0; probes < PROBES_MAX; probes++) {
		uint64_t index = 0, entry[3];
		int64_t found;

		slot &= keys.size - 1;
		if (!copy(heap, keys.indices + slot * keys.index_width, &index, keys.index_width) ||
		    index == (1ULL << 8 * keys.index_width) - 1)
			return 0;
		if (index < keys.count &&
		    copy(heap, keys.entries + index * sizeof(entry), entry, sizeof(entry)) &&
		    entry[0] == hash && cpython_int(heap, entry[1], &found) &&
		    (uint64_t)found == key)
			return entry[2];
		perturb >>= 5;
		slot = slot * 5 + perturb + 1;
	}
	return 0;
}

/* Until something asks for its __dict__, an instance has only values, for its class's keys. */
static bool keys_of_instance(const struct cpython_heap *heap, uint64_t object,
			     const struct cpython_type *type, struct keys *keys)
{
	const struct cpython_object_layout *layout = &heap->layout;
	uint64_t dict, values = 0;
	uint8_t valid;

	if (!(type->flags & layout->flag_managed_dict)) {
		int64_t offset = cpython_word(heap, type->address + layout->type_dict_offset);

		return offset > 0 && keys_of_dict(heap, cpython_word(heap, object + offset), keys);
	}
	dict = cpython_word(heap, object - layout->managed_dict_before);
	if (type->flags & layout->flag_inline_values) {
		values = object + cpython_word(heap, type->address + layout->type_size);
		if (!copy(heap, values + layout->values_valid, &valid, 1) || !valid)
			values = 0;
	} else if (layout->managed_values_before) {
		values = cpython_word(heap, object - layout->managed_values_before);
	} else if (dict & 1) {
		values = dict + 1;
	}
	if (!values)
		return keys_of_dict(heap, dict, keys);
	return keys_read(heap, cpython_word(heap, type->address + layout->type_shared_keys), values,
			 keys);
}

static uint64_t member_offset(const struct cpython_heap *heap, uint64_t members, const char *name)
{
	struct {
		uint64_t name;
		int32_t type;
		uint64_t offset, flags, doc;
	} member;
	char text[64];

	for (int i = 0; i < MEMBERS_MAX; i++, members += sizeof(member)) {
		if (!copy(heap, members, &member, sizeof(member)) ||
		    !copy_name(heap, member.name, text, sizeof(text)))
			break;
		if ((member.type == MEMBER_OBJECT || member.type == MEMBER_OBJECT_EX) &&
		    !strcmp(text, name))
			return member.offset;
	}
	return 0;
}

uint64_t cpython_type_slot_offset(const struct cpython_heap *heap, uint64_t type, const char *name)
{
	uint64_t offset = 0;

	for (int depth = 0; type && !offset && depth < BASES_MAX; depth++) {
		offset = member_offset(heap, cpython_word(heap, type + heap->layout.type_members),
				       name);
		type = cpython_word(heap, type + heap->layout.type_base);
	}
	return offset;
}

static uint64_t cpython_slot_offset(const struct cpython_heap *heap, uint64_t object,
				    const char *name)
{
	return cpython_type_slot_offset(heap, cpython_word(heap, object + heap->layout.object_type),
					name);
}

uint64_t cpython_attribute(const struct cpython_heap *heap, uint64_t object, const char *name)
{
	struct cpython_type type;
	uint64_t value, offset;
	struct keys keys;

	if (!cpython_kind(heap, object, &type))
		return 0;
	value = keys_of_instance(heap, object, &type, &keys) ? keys_lookup(heap, &keys, name) : 0;
	if (value)
		return value;
	offset = cpython_slot_offset(heap, object, name);
	return offset ? cpython_word(heap, object + offset) : 0;
}

void cpython_interpreters(const struct cpython_heap *heap, address_list *interpreters)
{
	const struct cpython_layout *layout = &heap->instance->interpreter->layout.cpython;
	uint64_t at = cpython_word(heap, heap->instance->anchor + layout->runtime_interpreters);
	uint64_t newest_first[INTERPRETERS_MAX];
	size_t count = 0;

	while (at && count < INTERPRETERS_MAX) {
		newest_first[count++] = at;
		at = cpython_word(heap, at + layout->interpreter_next);
		for (size_t i = 0; i < count; i++)
			if (newest_first[i] == at)
				at = 0;
	}
	while (count)
		vec_push(interpreters, newest_first[--count]);
}

int cpython_threads(const struct cpython_heap *heap, uint64_t interpreter, thread_list *threads)
{
	const struct cpython_layout *layout = &heap->instance->interpreter->layout.cpython;
	uint64_t at = cpython_word(heap, interpreter + layout->interpreter_threads), mark = 0;
	uint64_t state[CPYTHON_THREAD_MAX / 8];

	for (uint32_t steps = 0; at; steps++) {
		if (at == mark || steps == THREAD_STATES_MAX)
			return -ELOOP;
		if (!copy(heap, at, state, layout->thread_span))
			return -EFAULT;
		vec_push(threads, (struct cpython_thread){ at, state[layout->thread_id / 8] });
		if (!(steps & (steps + 1)))
			mark = at;
		at = state[layout->thread_next / 8];
	}
	return 0;
}

uint64_t cpython_modules(const struct cpython_heap *heap, uint64_t interpreter)
{
	return cpython_word(heap, interpreter + heap->layout.interpreter_modules);
}

uint64_t cpython_module(const struct cpython_heap *heap, uint64_t interpreter, const char *name)
{
	return cpython_lookup(heap, cpython_modules(heap, interpreter), name);
}

uint64_t cpython_sys(const struct cpython_heap *heap, uint64_t interpreter, const char *name)
{
	return cpython_lookup(heap, cpython_word(heap, interpreter + heap->layout.interpreter_sys),
			      name);
}
