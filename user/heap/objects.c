/* Sizes an object as its allocator was asked for it, and follows what it refers to. */
#include <string.h>

#include "heap/walk.h"

#define LENGTH_MAX (1ULL << 39) /* With any size of item, the product still fits. */
#define MODULE_STATE_MAX (1 << 20)
#define VARIABLES_MAX 65536

enum {
	STR_WIDTH = 7,
	STR_COMPACT = 8,
	STR_ASCII = 16,
};

static uint32_t str_state(struct walker *walk, uint64_t str)
{
	return (uint32_t)cache_int(walk->cache, str + walk->frames->str_state) >>
	       walk->frames->str_kind_shift;
}

static uint64_t str_data_size(struct walker *walk, uint64_t str)
{
	uint64_t length = walk_word(walk, str + walk->frames->str_length);

	return (MIN(length, LENGTH_MAX) + 1) * (str_state(walk, str) & STR_WIDTH);
}

static uint64_t str_size(struct walker *walk, uint64_t str, const struct type *type)
{
	uint32_t state = str_state(walk, str);

	if (!(state & STR_COMPACT))
		return type->size;
	return (state & STR_ASCII ? walk->frames->str_ascii_data : walk->frames->str_compact_data) +
	       str_data_size(walk, str);
}

static uint64_t item_count(struct walker *walk, uint64_t address, const struct type *type)
{
	uint64_t size = walk_body(walk, address);

	if (type->kind == KIND_INT && walk->objects->int_is_tagged)
		size = MAX(size >> 3, 1);
	else if ((int64_t)size < 0)
		size = -size;
	return MIN(size, LENGTH_MAX);
}

/* From 3.13 the values of an instance's attributes follow it, after their order of insertion. */
static uint64_t inline_values_size(struct walker *walk, uint64_t address, const struct type *type)
{
	uint64_t capacity;

	if (!(type->flags & walk->objects->flag_inline_values))
		return 0;
	capacity = cache_byte(walk->cache, address + type->size);
	return roundup(capacity, 8) + 8 * (capacity + 1);
}

static uint64_t body_size(struct walker *walk, uint64_t address, const struct type *type)
{
	const struct heap_layout *layout = &walk->layout;

	if (type->kind == KIND_STR)
		return str_size(walk, address, type);
	if (type->kind == KIND_GENERATOR && layout->generator_frame)
		return type->size + frame_data_size(walk, address + layout->generator_frame);
	if (type->kind == KIND_FRAME && layout->frame_object_data)
		return type->size +
		       frame_data_size(walk, walk_word(walk, address + layout->frame_object_data));
	if (type->item_size)
		return type->size + item_count(walk, address, type) * type->item_size;
	return type->size + inline_values_size(walk, address, type);
}

uint64_t object_size(struct walker *walk, uint64_t address, const struct type *type)
{
	/* A static type is part of a binary, and shorter than its own type says. */
	if (type->kind == KIND_TYPE &&
	    !(walk_word(walk, address + walk->objects->type_flags) & FLAG_HEAP_TYPE))
		return 0;
	return type->header_size + body_size(walk, address, type);
}

/* An instance of a subclass keeps its characters apart. */
static void str_visit(struct walker *walk, const struct object *str)
{
	if (!(str_state(walk, str->address) & STR_COMPACT))
		walk_charge(walk, str,
			    walk_word(walk, str->address + walk->frames->str_compact_data),
			    str_data_size(walk, str->address));
}

static void bytearray_visit(struct walker *walk, const struct object *array)
{
	const struct heap_layout *layout = &walk->layout;

	note_length(walk, array, walk->objects->object_body);
	if (layout->bytearray_owner)
		walk_follow(walk, walk_word(walk, array->address + layout->bytearray_owner),
			    array->node, NULL);
	else
		walk_charge(walk, array, walk_word(walk, array->address + layout->bytearray_data),
			    walk_word(walk, array->address + layout->bytearray_allocated));
}

/*
 * In arraymodule.c an array has its length, its items, its capacity and a descriptor. That has the
 * size of an item after a type code, which is one character or, in later releases, up to three.
 */
static void array_visit(struct walker *walk, const struct object *array)
{
	uint64_t body = array->address + walk->objects->object_body;
	uint64_t item_size = cache_byte(walk->cache, walk_word(walk, body + 24) + 4);

	note_length(walk, array, walk->objects->object_body);
	walk_charge(walk, array, walk_word(walk, body + 8),
		    MIN(walk_word(walk, body + 16), LENGTH_MAX) * item_size);
}

/* In _functoolsmodule.c an entry has two links and a hash, and then its key and its result. */
static void lru_entry_visit(struct walker *walk, const struct object *entry)
{
	uint64_t body = entry->address + walk->objects->object_body;

	walk_follow(walk, walk_word(walk, body + 32), entry->node, NULL);
}

static void class_visit(struct walker *walk, const struct object *class)
{
	const struct heap_layout *layout = &walk->layout;
	const uint32_t relatives[] = { layout->type_bases, layout->type_mro,
				       layout->type_subclasses };
	const struct path_step *step = tree_step(walk->tree, COST_FOREIGN_CLASS, 0, ".__mro__");
	struct object dict;

	if (walk_claim(walk, walk_word(walk, class->address + layout->type_dict), KIND_DICT,
		       class->node, &dict))
		namespace_visit(walk, &dict, VARIABLES_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(relatives); i++) {
		uint64_t word = walk_word(walk, class->address + relatives[i]);

		/* A built-in type has an index in place of its subclasses. */
		if (walk_identify(walk, word, NULL))
			walk_follow(walk, word, class->node, step);
	}
}

void module_visit_variables(struct walker *walk, const struct object *dict)
{
	namespace_visit(walk, dict, VARIABLES_MAX);
}

static uint64_t module_state_size(struct walker *walk, uint64_t module)
{
	const struct heap_layout *layout = &walk->layout;

	if (layout->module_state_size)
		return walk_word(walk, module + layout->module_state_size);
	return walk_word(walk,
			 walk_word(walk, module + layout->module_def) + layout->module_def_size);
}

static void module_visit(struct walker *walk, const struct object *module)
{
	uint64_t state = walk_word(walk, module->address + walk->layout.module_state);
	uint64_t size = module_state_size(walk, module->address);
	struct object dict;

	if (walk_claim(walk, walk_body(walk, module->address), KIND_DICT, module->node, &dict))
		module_visit_variables(walk, &dict);
	if (state && size <= MODULE_STATE_MAX) {
		const struct path_step *step = tree_step(walk->tree, COST_LATE, 0, ".<state>");

		walk_guess_range(walk, state, size, tree_child(walk->tree, module->node, step));
	}
}

/* The items of a type that is not known may be references, as in the nodes of a Context. */
static void other_visit(struct walker *walk, const struct object *object)
{
	const struct type *type = object->type;

	if (type->item_size == 8 && type->flags & FLAG_HAS_GC)
		walk_guess_range(walk, object->address + type->size,
				 8 * item_count(walk, object->address, type), object->node);
}

static void (*const visitors[KINDS])(struct walker *walk, const struct object *object) = {
	[KIND_OTHER] = other_visit,
	[KIND_STR] = str_visit,
	[KIND_BYTEARRAY] = bytearray_visit,
	[KIND_ARRAY] = array_visit,
	[KIND_NDARRAY] = ndarray_visit,
	[KIND_TUPLE] = tuple_visit,
	[KIND_LIST] = list_visit,
	[KIND_SET] = set_visit,
	[KIND_DICT] = dict_visit,
	[KIND_ORDERED_DICT] = ordered_dict_visit,
	[KIND_DEQUE] = deque_visit,
	[KIND_LRU_ENTRY] = lru_entry_visit,
	[KIND_THREAD_LOCAL] = thread_local_visit,
	[KIND_FUNCTION] = closure_visit,
	[KIND_GENERATOR] = generator_visit,
	[KIND_FRAME] = frame_object_visit,
	[KIND_GREENLET] = greenlet_visit,
	[KIND_MODULE] = module_visit,
	[KIND_TYPE] = class_visit,
};

/* Before 3.11 code keeps a dead frame for its next call, which may have begun by now. */
static bool is_spare_frame(struct walker *walk, const struct type *owner, uint64_t word)
{
	return owner->kind == KIND_CODE && walk_is(walk, word, KIND_FRAME);
}

void object_visit(struct walker *walk, const struct object *object)
{
	const struct type *type = object->type;

	if (visitors[type->kind])
		visitors[type->kind](walk, object);
	if (type->is_leaf)
		return;
	if (type->has_attributes)
		attributes_visit(walk, object);
	vec_for_each(&type->fields, field) {
		uint64_t word = walk_word(walk, object->address + field->offset);

		if (field->step)
			walk_follow(walk, word, object->node, field->step);
		else if (!is_spare_frame(walk, type, word))
			walk_guess(walk, word, object->node,
				   type->kind == KIND_LRU_CACHE || !type->has_attributes);
	}
	if (type->flags & FLAG_HEAP_TYPE)
		walk_follow(walk, type->address, object->node, walk->steps.class);
}
