/* Dicts, and the attributes of instances in each of their layouts. */
#include "heap/walk.h"

#define LOG2_SIZE_MAX 36
#define ATTRIBUTES_MAX 512 /* An instance with more is a table, and its names may be data. */
#define ORDERED_NODE_BYTES 32

/* A hash table: a dict's own, or the one that the instances of a class share. */
struct keys {
	uint64_t address, bytes;
	uint64_t size, count; /* of the indices, and of the entries in use */
	uint64_t first_key;   /* A value follows its key, unless the values are kept apart. */
	unsigned int stride;  /* in words */
};

static uint64_t usable(uint64_t size)
{
	return 2 * size / 3;
}

static bool keys_read(struct walker *walk, uint64_t address, struct keys *keys)
{
	const struct cpython_object_layout *layout = walk->objects;
	uint64_t entries, width;

	if (!cache_locate(walk->cache, address))
		return false;
	keys->address = address;
	keys->count = walk_word(walk, address + layout->keys_count);
	keys->size =
		layout->keys_size
			? walk_word(walk, address + layout->keys_size)
			: 1ULL << cache_byte(walk->cache, address + layout->keys_log2_size) % 64;
	keys->stride =
		layout->keys_kind && cache_byte(walk->cache, address + layout->keys_kind) ? 2 : 3;
	width = keys->size <= 0xff	   ? 1
		: keys->size <= 0xffff	   ? 2
		: keys->size <= UINT32_MAX ? 4
					   : 8;
	entries = layout->keys_indices + keys->size * width;
	keys->first_key = address + entries + 8ULL * (keys->stride - 2);
	keys->bytes = entries + 8 * usable(keys->size) * keys->stride;
	return keys->size <= 1ULL << LOG2_SIZE_MAX && keys->count <= keys->size;
}

static bool keys_of_dict(struct walker *walk, uint64_t dict, struct keys *keys)
{
	uint64_t address = walk_word(walk, dict + walk->objects->dict_keys);

	if (walk_body(walk, dict) >= LONG_COLLECTION_ITEMS)
		freshen_part(walk, dict, address, walk->objects->keys_indices);
	return keys_read(walk, address, keys);
}

static uint64_t key_slot(const struct keys *keys, uint64_t index)
{
	return keys->first_key + 8 * index * keys->stride;
}

/* How many values an instance has room for beside its class's keys. */
static uint64_t values_capacity(struct walker *walk, const struct keys *keys, uint64_t values)
{
	if (walk->layout.values_embedded)
		return cache_byte(walk->cache, values);
	if (walk->layout.keys_usable)
		return (uint8_t)(keys->count +
				 walk_word(walk, keys->address + walk->layout.keys_usable));
	return usable(keys->size);
}

static void charge_values(struct walker *walk, const struct object *owner, const struct keys *keys,
			  uint64_t values)
{
	uint64_t capacity = values_capacity(walk, keys, values);
	uint64_t order = walk->layout.keys_usable ? roundup(capacity + 2, 8) : 0;

	if (!walk->layout.values_embedded ||
	    !cache_byte(walk->cache, values + walk->layout.values_embedded))
		walk_charge(walk, owner, values, order + 8 * capacity);
}

/* Charges a dict for its table, and returns false if that makes no sense. */
static bool open_dict(struct walker *walk, const struct object *dict, struct keys *keys,
		      uint64_t *values)
{
	freshen_if_long(walk, dict->address, walk->objects->object_body);
	*values = walk_word(walk, dict->address + walk->objects->dict_values);
	if (!keys_of_dict(walk, dict->address, keys)) {
		walk->totals.skipped++;
		return false;
	}
	if (*values && keys->count)
		charge_values(walk, dict, keys, *values);
	return !cache_mark(walk->cache, keys->address) ||
	       walk_charge(walk, dict, keys->address, keys->bytes);
}

static bool locate_entries(struct walker *walk, uint64_t dict, struct slots *slots)
{
	uint64_t values = walk_word(walk, dict + walk->objects->dict_values);
	struct keys keys;

	if (!keys_of_dict(walk, dict, &keys))
		return false;
	if (values)
		*slots = (struct slots){ values + walk->objects->values_items,
					 MIN(keys.count, values_capacity(walk, &keys, values)), 1,
					 false };
	else
		*slots = (struct slots){ keys.first_key + 8, keys.count, keys.stride, true };
	return true;
}

void dict_visit(struct walker *walk, const struct object *dict)
{
	struct keys keys;
	uint64_t values;

	if (!open_dict(walk, dict, &keys, &values))
		return;
	note_length(walk, dict, walk->objects->object_body);
	items_visit(walk, dict, locate_entries);
}

/* odictobject.c adds a node for each item, and a pointer for each index of the table. */
void ordered_dict_visit(struct walker *walk, const struct object *dict)
{
	uint64_t length = walk_body(walk, dict->address);
	struct keys keys;

	if (length && keys_of_dict(walk, dict->address, &keys) && length <= keys.count &&
	    walk_charge(walk, dict, keys.address, 8 * keys.size))
		for (; length && walk_may_continue(walk, 1); length--)
			walk_charge(walk, dict, dict->address, ORDERED_NODE_BYTES);
	dict_visit(walk, dict);
}

/* A variable that is assigned again and again may hold a new object since its block was read. */
static uint64_t current_value(struct walker *walk, uint64_t slot, uint64_t value)
{
	if (walk_identify(walk, value, NULL))
		return value;
	cache_refresh(walk->cache, slot);
	return walk_word(walk, slot);
}

static void names_visit(struct walker *walk, const struct keys *keys, uint64_t values,
			struct node *owner)
{
	uint64_t count =
		values ? MIN(keys->count, values_capacity(walk, keys, values)) : keys->count;

	for (uint64_t at = 0; at < count && walk_may_continue(walk, 1); at++) {
		uint64_t slot = values ? values + walk->objects->values_items + 8 * at
				       : key_slot(keys, at) + 8;
		uint64_t value = walk_word(walk, slot), key;
		const struct path_step *step;

		if (!value)
			continue;
		key = walk_word(walk, key_slot(keys, at));
		walk_follow(walk, key, owner, NULL);
		if (value >= ADDRESS_LIMIT || cache_is_marked(walk->cache, value))
			continue;
		step = step_for_attribute(walk, key);
		value = current_value(walk, slot, value);
		if (step)
			walk_follow(walk, value, owner, step);
		else
			walk_follow(walk, value, tree_child(walk->tree, owner, walk->steps.dict),
				    walk->steps.item);
	}
}

void namespace_visit(struct walker *walk, const struct object *dict, size_t names_max)
{
	struct keys keys;
	uint64_t values;

	if (walk_body(walk, dict->address) > names_max) {
		struct object table = *dict;

		table.node = tree_child(walk->tree, dict->node, walk->steps.dict);
		table.node->heads++;
		table.node->type = dict->type->total;
		dict_visit(walk, &table);
	} else if (open_dict(walk, dict, &keys, &values)) {
		names_visit(walk, &keys, values, dict->node);
	}
}

static void instance_dict_visit(struct walker *walk, uint64_t address, struct node *owner)
{
	struct object dict;

	if (address && walk_claim(walk, address, KIND_DICT, owner, &dict))
		namespace_visit(walk, &dict, ATTRIBUTES_MAX);
}

/* From 3.11, an instance has only values until something asks for its __dict__. */
static void managed_visit(struct walker *walk, const struct object *instance)
{
	const struct cpython_object_layout *layout = walk->objects;
	const struct type *type = instance->type;
	uint64_t dict = walk_word(walk, instance->address - layout->managed_dict_before),
		 values = 0;
	struct keys keys;

	if (type->flags & layout->flag_inline_values) {
		values = instance->address + type->size;
		if (dict || !cache_byte(walk->cache, values + layout->values_valid))
			values = 0;
	} else if (layout->managed_values_before) {
		values = walk_word(walk, instance->address - layout->managed_values_before);
	} else if (dict & 1) {
		values = dict + 1;
	}
	if (!values) {
		instance_dict_visit(walk, dict, instance->node);
	} else if (keys_read(walk, type->shared_keys, &keys)) {
		charge_values(walk, instance, &keys, values);
		names_visit(walk, &keys, values, instance->node);
	}
}

void attributes_visit(struct walker *walk, const struct object *instance)
{
	const struct type *type = instance->type;
	int64_t offset = type->dict_offset;

	if (type->flags & walk->objects->flag_managed_dict)
		return managed_visit(walk, instance);

	/* A negative offset counts from the end of the items. */
	if (offset < 0)
		offset +=
			roundup(object_size(walk, instance->address, type) - type->header_size, 8);
	if (offset > 0)
		instance_dict_visit(walk, walk_word(walk, instance->address + offset),
				    instance->node);
}

/*
 * In _threadmodule.c, a local's weak references are followed by a dict of each thread's dict.
 */
void thread_local_visit(struct walker *walk, const struct object *local)
{
	uint64_t weak_list = walk_word(walk, local->type->address + walk->layout.type_weak_list);
	uint64_t address = walk_word(walk, local->address + weak_list + 8), values;
	struct object threads;
	struct keys keys;

	if (!walk_claim(walk, address, KIND_DICT, local->node, &threads) ||
	    !open_dict(walk, &threads, &keys, &values))
		return;
	for (uint64_t at = 0; at < keys.count && walk_may_continue(walk, 1); at++)
		instance_dict_visit(walk, walk_word(walk, key_slot(&keys, at) + 8), local->node);
}
