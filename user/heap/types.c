/* Learns from a type where its instances keep their references. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "heap/walk.h"

#define BASES_MAX 64
#define MEMBERS_MAX 1024
#define NAME_MAX_BYTES 128
#define INSTANCE_BYTES_MAX (1 << 24)
#define SCANNED_BYTES_MAX 8192
#define MEMBER_OBJECT 6
#define MEMBER_OBJECT_EX 16

/* The words of these types' own structs are read by their kind's function, or else `scanned`. */
static const struct known_type {
	const char *name;
	enum kind kind;
	bool scanned;
} known_types[] = {
	{ "NoneType", KIND_SCALAR, false },
	{ "float", KIND_SCALAR, false },
	{ "complex", KIND_SCALAR, false },
	{ "bytes", KIND_SCALAR, false },
	{ "int", KIND_INT, false },
	{ "str", KIND_STR, false },
	{ "bytearray", KIND_BYTEARRAY, false },
	{ "array.array", KIND_ARRAY, false },
	{ "numpy.ndarray", KIND_NDARRAY, false },
	{ "tuple", KIND_TUPLE, false },
	{ "list", KIND_LIST, false },
	{ "set", KIND_SET, false },
	{ "frozenset", KIND_SET, false },
	{ "dict", KIND_DICT, false },
	{ "frozendict", KIND_DICT, false },
	{ "collections.OrderedDict", KIND_ORDERED_DICT, false },
	{ "collections.deque", KIND_DEQUE, false },
	{ "functools._lru_cache_wrapper", KIND_LRU_CACHE, true },
	{ "functools._lru_list_elem", KIND_LRU_ENTRY, false },
	{ "_thread._local", KIND_THREAD_LOCAL, true },
	{ "weakref", KIND_WEAKREF, false },
	{ "weakproxy", KIND_WEAKREF, false },
	{ "weakcallableproxy", KIND_WEAKREF, false },
	{ "weakref.ReferenceType", KIND_WEAKREF, false },
	{ "weakref.ProxyType", KIND_WEAKREF, false },
	{ "weakref.CallableProxyType", KIND_WEAKREF, false },
	{ "cell", KIND_CELL, true },
	{ "function", KIND_FUNCTION, true },
	{ "code", KIND_CODE, true },
	{ "generator", KIND_GENERATOR, false },
	{ "coroutine", KIND_GENERATOR, false },
	{ "async_generator", KIND_GENERATOR, false },
	{ "frame", KIND_FRAME, false },
	{ "traceback", KIND_TRACEBACK, false },
	{ "greenlet.greenlet", KIND_GREENLET, false },
	{ "BaseException", KIND_EXCEPTION, false },
	{ "module", KIND_MODULE, false },
	{ "type", KIND_TYPE, false },
};

static bool read_name(struct walker *walk, uint64_t address, char name[NAME_MAX_BYTES])
{
	for (size_t at = 0; at < NAME_MAX_BYTES - 1; at++)
		if (!(name[at] = (char)cache_byte(walk->cache, address + at)))
			return at;
	name[NAME_MAX_BYTES - 1] = 0;
	return true;
}

static bool is_identifier(const char *text)
{
	for (const char *at = text; *at; at++)
		if (isascii(*at) && !isalnum(*at) && *at != '_')
			return false;
	return *text && !isdigit((unsigned char)*text);
}

const struct path_step *step_for_attribute(struct walker *walk, uint64_t name)
{
	const struct path_step *step = table_find(&walk->names, hash_number(name), NULL, NULL);
	char *text;

	if (step || !walk_is(walk, name, KIND_STR))
		return step;
	text = cpython_text(&walk->heap, name, NAME_MAX_BYTES);
	if (text && is_identifier(text)) {
		step = tree_step(walk->tree, COST_ATTRIBUTE, 0, ".%s", text);
		table_insert(&walk->names, hash_number(name), (void *)step);
		walk->footprint += 3 * sizeof(struct table_slot);
	}
	free(text);
	return step;
}

static uint64_t type_word(struct walker *walk, uint64_t type, uint32_t offset)
{
	return walk_word(walk, type + offset);
}

static bool is_type(struct walker *walk, uint64_t address)
{
	const struct cpython_object_layout *layout = walk->objects;
	uint64_t metatype, root;

	if (address % 8)
		return false;
	metatype = type_word(walk, address, layout->object_type);
	if (!(type_word(walk, metatype, layout->type_flags) & FLAG_TYPE_SUBCLASS))
		return false;

	/* Metaclasses lead to `type`, which is its own type. */
	for (int depth = 0; depth < BASES_MAX; depth++, metatype = root)
		if ((root = type_word(walk, metatype, layout->object_type)) == metatype)
			return true;
	return false;
}

/* A class statement makes a heap type with no dot in its name, which may be "list" or "frame". */
static const struct known_type *find_known(struct walker *walk, uint64_t type)
{
	char name[NAME_MAX_BYTES];

	if (!read_name(walk, type_word(walk, type, walk->objects->type_name), name) ||
	    (type_word(walk, type, walk->objects->type_flags) & FLAG_HEAP_TYPE &&
	     !strchr(name, '.')))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(known_types); i++)
		if (!strcmp(name, known_types[i].name))
			return &known_types[i];
	return NULL;
}

static void add_field(struct type *type, uint64_t offset, const struct path_step *step)
{
	if (offset % 8 || offset > INSTANCE_BYTES_MAX || (int64_t)offset == type->dict_offset)
		return;
	vec_for_each(&type->fields, field)
		if (field->offset == offset)
			return;
	vec_push(&type->fields, (struct field){ offset, step });
	type->has_attributes |= step != NULL;
}

/* The members of a type are its __slots__, or the fields that its C code exposes. */
static void add_members(struct walker *walk, struct type *type, uint64_t base)
{
	uint64_t members = type_word(walk, base, walk->objects->type_members);
	char name[NAME_MAX_BYTES];
	struct {
		uint64_t name;
		int32_t type;
		uint64_t offset, flags, doc;
	} member;

	for (size_t at = 0; at < MEMBERS_MAX && type->fields.count < MEMBERS_MAX; at++) {
		if (!cache_copy(walk->cache, members + at * sizeof(member), &member,
				sizeof(member)) ||
		    !read_name(walk, member.name, name) || !walk_may_continue(walk, 8))
			return;
		if ((member.type == MEMBER_OBJECT || member.type == MEMBER_OBJECT_EX) &&
		    is_identifier(name) && strcmp(name, "__weakref__")) {
			char *printable = text_printable(name);

			add_field(type, member.offset,
				  tree_step(walk->tree, COST_ATTRIBUTE, 0, ".%s", printable));
			free(printable);
		}
	}
}

static void add_named(struct walker *walk, struct type *type, uint32_t offset, const char *name)
{
	add_field(type, offset, tree_step(walk->tree, COST_ATTRIBUTE, 0, ".%s", name));
}

/* These attributes are properties, so the table of members leaves them out. */
static void add_properties(struct walker *walk, struct type *type)
{
	const struct heap_layout *layout = &walk->layout;

	switch (type->kind) {
	case KIND_FUNCTION:
		add_field(type, layout->function_code, walk->steps.code);
		add_named(walk, type, layout->function_defaults, "__defaults__");
		add_named(walk, type, layout->function_keyword_defaults, "__kwdefaults__");
		break;
	case KIND_EXCEPTION:
		add_named(walk, type, layout->exception_args, "args");
		add_named(walk, type, layout->exception_traceback, "__traceback__");
		add_named(walk, type, layout->exception_context, "__context__");
		add_named(walk, type, layout->exception_cause, "__cause__");
		break;
	case KIND_TRACEBACK:
		add_named(walk, type, layout->traceback_next, "tb_next");
		add_named(walk, type, layout->traceback_next + 8, "tb_frame");
		break;
	case KIND_WEAKREF:
		add_named(walk, type, layout->weakref_callback, "__callback__");
		break;
	default:
		break;
	}
}

/* Any other word may be a reference, except the one that leads to weak references. */
static void add_unnamed(struct walker *walk, struct type *type, uint64_t from)
{
	uint64_t weak_list = type_word(walk, type->address, walk->layout.type_weak_list);

	for (uint64_t at = roundup(from, 8); at + 8 <= MIN(type->size, SCANNED_BYTES_MAX); at += 8)
		if (at != weak_list)
			add_field(type, at, NULL);
}

static void find_fields(struct walker *walk, struct type *type)
{
	const struct known_type *known = NULL;
	uint64_t base = type->address, scan_from = walk->objects->object_body;

	for (int depth = 0; base && depth < BASES_MAX; depth++) {
		known = find_known(walk, base);
		if (!known || known->kind == KIND_FUNCTION)
			add_members(walk, type, base);
		if (known)
			break;
		base = type_word(walk, base, walk->objects->type_base);
	}
	type->kind = known ? known->kind : KIND_OTHER;
	if (known && !known->scanned)
		scan_from = type->item_size ? type->size
					    : type_word(walk, base, walk->objects->type_size);

	/* A cache starts with two links to its entries, which its dict owns. */
	if (type->kind == KIND_LRU_CACHE)
		scan_from += 16;
	add_properties(walk, type);
	add_unnamed(walk, type, MIN(scan_from, type->size));
}

static char *module_of_class(struct walker *walk, const struct type *type)
{
	uint64_t dict = type_word(walk, type->address, walk->layout.type_dict);

	if (!(type->flags & FLAG_HEAP_TYPE))
		return NULL;
	return cpython_text(&walk->heap, cpython_lookup(&walk->heap, dict, "__module__"),
			    NAME_MAX_BYTES);
}

static struct type_total *find_total(struct walker *walk, const struct type *type,
				     const char *tp_name)
{
	char *name = text_printable(tp_name), *dot = strrchr(name, '.');
	char *module = dot ? xstrndup(name, dot - name)
			   : module_of_class(walk, type) ?: xstrdup("builtins");
	struct type_total *total = tree_type(walk->tree, module, dot ? dot + 1 : name);
	const struct module *home =
		table_find(&walk->modules_by_name, hash_text(module, 0), NULL, NULL);

	total->in_library = !home || home->in_library;
	free(module);
	free(name);
	return total;
}

static void classify(struct walker *walk, struct type *type)
{
	bool is_plain_data = type->kind >= KIND_SCALAR && type->kind <= KIND_STR;
	type->has_attributes |= type->dict_offset || type->flags & walk->objects->flag_managed_dict;
	type->is_leaf = is_plain_data && !type->has_attributes && !type->fields.count;
	if (type->kind == KIND_CODE)
		type->unnamed_step = walk->steps.code;
	else if (type->has_attributes || type_is_collection(type))
		type->unnamed_step =
			tree_step(walk->tree, COST_UNNAMED, 0, ".<%s>", type->total->name);
}

static struct type *read_type(struct walker *walk, uint64_t address)
{
	const struct cpython_object_layout *layout = walk->objects;
	uint64_t size = type_word(walk, address, layout->type_size);
	uint64_t item_size = type_word(walk, address, walk->layout.type_item_size);
	char name[NAME_MAX_BYTES];
	struct type *type;

	if (MAX(size, item_size) > INSTANCE_BYTES_MAX ||
	    !read_name(walk, type_word(walk, address, layout->type_name), name))
		return NULL;
	type = xcalloc(1, sizeof(*type));
	type->address = address;
	type->flags = type_word(walk, address, layout->type_flags);
	type->size =
		MAX(size, layout->object_body); /* What a set leaves for a removed item has none. */
	type->item_size = item_size;
	type->header_size = (type->flags & FLAG_HAS_GC ? walk->layout.gc_header : 0) +
			    (type->flags & walk->layout.flag_preheader ? 16 : 0);
	type->dict_offset = (int32_t)type_word(walk, address, layout->type_dict_offset);
	if (type->flags & FLAG_HEAP_TYPE)
		type->shared_keys = type_word(walk, address, layout->type_shared_keys);
	type->total = find_total(walk, type, name);
	find_fields(walk, type);
	classify(walk, type);
	walk->footprint += sizeof(*type) + type->fields.capacity * sizeof(struct field);
	return type;
}

const struct type *type_at(struct walker *walk, uint64_t address)
{
	struct type **recent = &walk->recent_types[address / 16 % RECENT_SLOTS], *type = *recent;

	if (type && type->address == address)
		return type;
	type = table_find(&walk->types, hash_number(address), NULL, NULL);
	if (!type && is_type(walk, address) && (type = read_type(walk, address)))
		table_insert(&walk->types, hash_number(address), type);
	if (type)
		*recent = type;
	return type;
}

void type_free(void *type)
{
	vec_release(&((struct type *)type)->fields);
	free(type);
}
