/*
 * One pass over the objects of a process. roots.c starts it, walk.c chooses an owner for each
 * object, and the other files that are named below know what is in one.
 */
#pragma once

#include "heap/cache.h"
#include "heap/layout.h"
#include "heap/tree.h"

/* What a step adds to the cost of a path: see tree.h. */
enum {
	COST_ATTRIBUTE = 1,
	COST_ITEM = 3,
	COST_UNNAMED = 4,
	COST_LIBRARY = 8, /* for a module that is not the application's */
	COST_TASK = 9,
	COST_MAIN_FUNCTION = 10,
	COST_GREENLET = 12,
	COST_FOREIGN_CLASS = 32, /* for a class that another module defines */
	COST_THREAD = 64,
};

#define SMALL_ALLOCATION_MAX 512 /* pymalloc leaves larger ones to malloc() */
#define LONG_COLLECTION_ITEMS 32
#define RECENT_SLOTS 4096

/* These bits of tp_flags are part of the stable ABI. */
#define FLAG_HEAP_TYPE (1 << 9)
#define FLAG_HAS_GC (1 << 14)
#define FLAG_TYPE_SUBCLASS (1U << 31)

/* A type is of the kind of its nearest base that has one. */
enum kind {
	KIND_OTHER,
	KIND_SCALAR, /* it refers to nothing */
	KIND_INT,
	KIND_STR,
	KIND_BYTEARRAY,
	KIND_ARRAY,
	KIND_NDARRAY,
	KIND_TUPLE,
	KIND_LIST,
	KIND_SET,
	KIND_DICT,
	KIND_ORDERED_DICT,
	KIND_DEQUE,
	KIND_LRU_CACHE,
	KIND_LRU_ENTRY,
	KIND_THREAD_LOCAL,
	KIND_WEAKREF,
	KIND_CELL,
	KIND_FUNCTION,
	KIND_CODE,
	KIND_GENERATOR,
	KIND_FRAME,
	KIND_TRACEBACK,
	KIND_GREENLET,
	KIND_EXCEPTION,
	KIND_MODULE,
	KIND_TYPE,
	KINDS,
};

/* A word of an instance that holds a reference, or that may hold one if it has no step. */
struct field {
	uint32_t offset;
	const struct path_step *step;
};

struct type {
	uint64_t address, flags;
	struct type_total *total;
	enum kind kind;
	uint32_t size, item_size, header_size;
	int32_t dict_offset;
	uint64_t shared_keys;
	bool has_attributes;
	bool is_leaf;			      /* its instances refer to nothing */
	const struct path_step *unnamed_step; /* to an instance from a field without a name */
	VEC(struct field) fields;
};

static inline bool type_is_collection(const struct type *type)
{
	return type->kind >= KIND_TUPLE && type->kind <= KIND_DEQUE;
}

struct object {
	uint64_t address;
	const struct type *type;
	struct node *node;
};

struct module {
	uint64_t object, dict;
	char *name;
	bool in_library;
};

/* What a walk counts besides the tree. */
struct walk_totals {
	uint64_t objects, bytes;
	uint64_t malloc_bytes; /* those of `bytes` that Python's own allocator did not provide */
	uint64_t absent_bytes; /* those of `bytes` that are not resident */
	uint64_t
		rounding_bytes; /* what Python's allocator adds to the sizes that it is asked for */
	uint64_t skipped;	/* objects that had changed, died or been swapped out */
	bool out_of_memory, out_of_steps;
	bool tasks_missing, greenlets_missing;
};

struct walk_limits {
	size_t memory;	/* for all but the tree */
	uint64_t words; /* that may be looked at */
};

struct walker {
	struct instance instance; /* It reads through `cache`... */
	bool reads_afresh;	  /* ...except while a list that keeps changing is followed */
	struct cpython_heap heap;
	const struct cpython_object_layout *objects;
	const struct cpython_layout *frames;
	struct heap_layout layout;
	struct cache *cache;
	struct tree *tree;
	struct walk_limits limits;
	struct walk_totals totals;
	size_t footprint;
	uint64_t words;
	unsigned int depth;

	struct queue *queue;
	address_list batch; /* the items of the collections that are being visited */
	struct table types, names, modules_by_dict, modules_by_name, functions;
	struct type *recent_types[RECENT_SLOTS];
	VEC(struct module) modules;

	struct {
		const struct path_step *item, *key, *dict, *code, *class, *operand;
	} steps;
};

/* roots.c: adds a walk of the process to the tree, as its WALK_LAST. */
struct walk_totals walk_heap(const struct instance *instance, struct space *space,
			     struct tree *tree, struct walk_limits limits);

const struct path_step *step_for_module(struct walker *walk, const struct module *module);

/* walk.c */
struct walker *walk_new(const struct instance *instance, struct space *space, struct tree *tree,
			struct walk_limits limits);
void walk_free(struct walker *walk);

static inline uint64_t walk_word(struct walker *walk, uint64_t address)
{
	return cache_word(walk->cache, address);
}

/* The first member of most objects: a length, or what a cell holds. */
static inline uint64_t walk_body(struct walker *walk, uint64_t object)
{
	return walk_word(walk, object + walk->objects->object_body);
}

/* Counts work. False once the walk has used up its memory or its steps. */
bool walk_may_continue(struct walker *walk, uint64_t words);

/* The type of the live object at an address, or NULL. `references` may be NULL. */
const struct type *walk_identify(struct walker *walk, uint64_t address, uint64_t *references);
bool walk_is(struct walker *walk, uint64_t address, enum kind kind);

/* Follows a reference, which may be 0. With no step, the object counts as a part of its owner. */
void walk_follow(struct walker *walk, uint64_t address, struct node *owner,
		 const struct path_step *step);

/* Follows a word that may be a reference. The items of a wrapper's collection count as its own. */
void walk_guess(struct walker *walk, uint64_t word, struct node *owner, bool is_wrapper);
void walk_guess_range(struct walker *walk, uint64_t address, uint64_t size, struct node *owner);

/* Follows the references that had to wait, in order of cost, as far as the limit. */
void walk_drain(struct walker *walk, unsigned int cost_limit);

/* Counts an object of this kind that nothing has counted yet. The caller visits its contents. */
bool walk_claim(struct walker *walk, uint64_t address, enum kind kind, struct node *node,
		struct object *object);

/* Charges an allocation to an object. False if its size cannot be right. */
bool walk_charge(struct walker *walk, const struct object *object, uint64_t address, uint64_t size);

/* The same for one that comes from malloc() whatever its size. */
bool walk_charge_malloc(struct walker *walk, const struct object *object, uint64_t address,
			uint64_t size);

/* types.c: NULL unless there is a type at the address. */
const struct type *type_at(struct walker *walk, uint64_t address);
void type_free(void *type);

/* The step ".NAME" for a str, or NULL if it is no identifier and so may be data. */
const struct path_step *step_for_attribute(struct walker *walk, uint64_t name);

/* objects.c */
uint64_t object_size(struct walker *walk, uint64_t address, const struct type *type);
void object_visit(struct walker *walk, const struct object *object);
void module_visit_variables(struct walker *walk, const struct object *dict);

/* collections.c */
void tuple_visit(struct walker *walk, const struct object *tuple);
void list_visit(struct walker *walk, const struct object *list);
void set_visit(struct walker *walk, const struct object *set);
void deque_visit(struct walker *walk, const struct object *deque);
void ndarray_visit(struct walker *walk, const struct object *array);
/* A collection may have moved its items since its block was read. A long one is read again. */
void freshen_if_long(struct walker *walk, uint64_t collection, uint64_t length_offset);

/* The same for memory that it points to, which must not be older than our copy of the pointer. */
void freshen_part(struct walker *walk, uint64_t collection, uint64_t address, uint64_t size);

void note_length(struct walker *walk, const struct object *collection, uint64_t length_offset);

/* Where the items of a collection are. An entry of a dict has a key before its value. */
struct slots {
	uint64_t address, count;
	unsigned int stride; /* in words */
	bool keyed;
};

typedef bool locate_fn(struct walker *walk, uint64_t collection, struct slots *slots);
void items_visit(struct walker *walk, const struct object *collection, locate_fn *locate);

/* dicts.c */
void dict_visit(struct walker *walk, const struct object *dict);
void ordered_dict_visit(struct walker *walk, const struct object *dict);
void thread_local_visit(struct walker *walk, const struct object *local);

/* Visits a claimed dict whose keys are names, unless it has more than `names_max`. */
void namespace_visit(struct walker *walk, const struct object *dict, size_t names_max);
void attributes_visit(struct walker *walk, const struct object *instance);

/* frames.c */
uint64_t frame_data_size(struct walker *walk, uint64_t frame);
void generator_visit(struct walker *walk, const struct object *generator);
void frame_object_visit(struct walker *walk, const struct object *frame);
void closure_visit(struct walker *walk, const struct object *function);
void greenlet_visit(struct walker *walk, const struct object *greenlet);

/* Adds a frame and its callers, and keeps other owners from claiming them. */
void frames_list(struct walker *walk, uint64_t frame, address_list *frames);

/* The module that a frame's code belongs to, or NULL. */
const struct module *frame_module(struct walker *walk, uint64_t frame);

/* Visits a thread's frame, under its module's name. */
void thread_frame_visit(struct walker *walk, uint64_t frame, unsigned int cost, unsigned int flags);
void function_free(void *function);
