/*
 * Each object is charged to one path. One with a single reference has only that path, and is
 * visited at once, while its neighbours are still in the cache. One with several waits in a queue
 * until the cheapest path to it comes up.
 */
#include "heap/walk.h"

#include <string.h>

#include "heap/queue.h"

#define CACHE_BYTES_MAX (48 << 20)
#define RECURSION_MAX 24
#define SMALL_LEAF_MAX 1024
#define LARGE_ALLOCATION (32 << 10) /* From this size on, part of one may not be resident. */
#define ALLOCATION_ALIGNMENT 16
#define MIMALLOC_CLASS_MAX (128 << 10)

/* A freed block starts with a pointer, which has some of these bits set. No count has. */
#define POINTER_BITS 0xfff000000000ULL

static int read_through_cache(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct walker *walk = (void *)((char *)memory - offsetof(struct walker, instance.memory));
	struct space *space = walk->cache->space;

	if (!walk_may_continue(walk, 1 + size / 64))
		return -E2BIG;
	if (walk->reads_afresh) {
		if (address % BLOCK_PART_BYTES + size <= BLOCK_PART_BYTES &&
		    space->read(space, address, to, size))
			return 0;
		cache_freshen(walk->cache, address, size);
	}
	return cache_copy(walk->cache, address, to, size) ? 0 : -EFAULT;
}

struct walker *walk_new(const struct instance *instance, struct space *space, struct tree *tree,
			struct walk_limits limits)
{
	struct walker *walk = xcalloc(1, sizeof(*walk));

	walk->instance = *instance;
	walk->instance.memory.read = read_through_cache;
	walk->heap = cpython_heap_of(&walk->instance);
	walk->objects = &walk->heap.layout;
	walk->frames = &instance->interpreter->layout.cpython;
	walk->layout = heap_layout_of(instance->interpreter);
	walk->tree = tree;
	walk->limits = limits;
	walk->footprint = MIN(limits.memory / 2, CACHE_BYTES_MAX);
	walk->cache = cache_new(space, walk->footprint);
	walk->queue = queue_new();
	walk->steps.item = tree_step(tree, COST_ITEM, STEP_ITEM, "[*]");
	walk->steps.key = tree_step(tree, COST_ITEM + 1, STEP_ITEM, ".keys()[*]");
	walk->steps.dict = tree_step(tree, COST_ATTRIBUTE, 0, ".__dict__");
	walk->steps.code = tree_step(tree, COST_UNNAMED, STEP_CLOSED, ".__code__");
	walk->steps.class = tree_step(tree, COST_FOREIGN_CLASS, 0, ".__class__");
	walk->steps.operand = tree_step(tree, COST_UNNAMED, 0, ".<operand>");
	return walk;
}

void walk_free(struct walker *walk)
{
	vec_for_each(&walk->modules, module)
		free(module->name);
	vec_release(&walk->modules);
	vec_release(&walk->batch);
	table_release(&walk->types, type_free);
	table_release(&walk->functions, function_free);
	table_release(&walk->names, NULL);
	table_release(&walk->modules_by_dict, NULL);
	table_release(&walk->modules_by_name, NULL);
	queue_free(walk->queue);
	cache_free(walk->cache);
	free(walk);
}

bool walk_may_continue(struct walker *walk, uint64_t words)
{
	size_t footprint = walk->footprint + walk->cache->footprint + queue_footprint(walk->queue) +
			   walk->batch.capacity * sizeof(*walk->batch.items);

	/* Names and types are added to a tree that is full, so they count here from then on. */
	footprint += walk->tree->footprint - MIN(walk->tree->footprint, walk->tree->footprint_max);
	walk->words += words;
	walk->totals.out_of_steps |= walk->words > walk->limits.words;
	walk->totals.out_of_memory |= footprint > walk->limits.memory;
	return !walk->totals.out_of_steps && !walk->totals.out_of_memory;
}

static uint64_t count_references(struct walker *walk, uint64_t address)
{
	const struct heap_layout *layout = &walk->layout;
	uint64_t count;

	if (layout->references_shared)
		return (uint32_t)cache_int(walk->cache, address + layout->references_local) +
		       ((int64_t)walk_word(walk, address + layout->references_shared) >> 2);
	count = walk_word(walk, address);
	return count & POINTER_BITS ? 0 : count % ADDRESS_LIMIT;
}

const struct type *walk_identify(struct walker *walk, uint64_t address, uint64_t *references)
{
	uint64_t count;

	if (address % 8 || address >= ADDRESS_LIMIT)
		return NULL;
	count = count_references(walk, address);
	if (references)
		*references = count;
	return count ? type_at(walk, walk_word(walk, address + walk->objects->object_type)) : NULL;
}

bool walk_is(struct walker *walk, uint64_t address, enum kind kind)
{
	const struct type *type = walk_identify(walk, address, NULL);

	return type && type->kind == kind;
}

/* pymalloc's sizes are evenly spaced. mimalloc has four between one power of two and the next. */
static uint64_t rounding(const struct walker *walk, uint64_t size)
{
	if (walk->layout.pool_size || size <= 4 * ALLOCATION_ALIGNMENT || size > MIMALLOC_CLASS_MAX)
		return -size % ALLOCATION_ALIGNMENT;
	return -size % (1ULL << (61 - __builtin_clzll(size - 1)));
}

static bool charge(struct walker *walk, const struct object *object, uint64_t address,
		   uint64_t size, bool from_malloc)
{
	struct type_total *type = object->type->total;
	struct space *space = walk->cache->space;
	uint64_t resident = size;

	if (size >= LARGE_ALLOCATION) {
		if (!space->is_mapped(space, address, size) ||
		    !walk_may_continue(walk, size / (4 * BLOCK_BYTES))) {
			walk->totals.skipped++;
			return false;
		}
		resident = space->resident_bytes(space, address, size);
	}
	object->node->bytes[WALK_LAST] += size;
	type->bytes[WALK_LAST] += size;
	type->running_bytes[WALK_LAST] += object->node->running ? size : 0;
	walk->totals.bytes += size;
	walk->totals.absent_bytes += size - resident;
	if (from_malloc)
		walk->totals.malloc_bytes += resident;
	else
		walk->totals.rounding_bytes += rounding(walk, size);
	return true;
}

bool walk_charge(struct walker *walk, const struct object *object, uint64_t address, uint64_t size)
{
	return charge(walk, object, address, size,
		      walk->layout.pool_size && size > SMALL_ALLOCATION_MAX);
}

bool walk_charge_malloc(struct walker *walk, const struct object *object, uint64_t address,
			uint64_t size)
{
	return charge(walk, object, address, size, true);
}

static bool count_object(struct walker *walk, const struct object *object, uint64_t size)
{
	if (!walk_charge(walk, object, object->address - object->type->header_size, size))
		return false;
	object->node->objects++;
	object->type->total->count++;
	walk->totals.objects++;
	return true;
}

/* This is Boyer and Moore's vote, which finds the type of a majority in one pass. */
static void count_head(struct node *node, struct type_total *type)
{
	node->heads += node->heads < UINT32_MAX;
	if (!node->type_votes)
		node->type = type;
	node->type_votes += node->type == type ? 1 : -1;
}

bool walk_claim(struct walker *walk, uint64_t address, enum kind kind, struct node *node,
		struct object *object)
{
	const struct type *type = walk_identify(walk, address, NULL);

	*object = (struct object){ address, type, node };
	return type && type->kind == kind && cache_mark(walk->cache, address) &&
	       count_object(walk, object, object_size(walk, address, type));
}

static void visit(struct walker *walk, struct object object, uint64_t size,
		  const struct path_step *step)
{
	struct node *owner = object.node;

	cache_mark(walk->cache, object.address);
	object.node = tree_child(walk->tree, owner, step);
	if (!count_object(walk, &object, size))
		return;
	if (object.node != owner)
		count_head(object.node, object.type->total);
	walk->depth++;
	object_visit(walk, &object);
	walk->depth--;
}

/* Whether a class is reached by a path that starts outside the module that defines it. */
static bool is_foreign_class(struct walker *walk, uint64_t address, const struct node *owner)
{
	const struct type *class = type_at(walk, address);

	while (owner->depth > 1)
		owner = owner->parent;
	return class && strcmp(class->total->module, owner->step->text);
}

static void postpone(struct walker *walk, const struct object *object, const struct path_step *step)
{
	unsigned int cost = tree_cost(object->node, step);

	if (object->type->kind == KIND_TYPE && cost < COST_LATE &&
	    is_foreign_class(walk, object->address, object->node))
		cost = MIN(cost + COST_FOREIGN_CLASS, COST_LATE - 1);
	queue_push(walk->queue, cost,
		   (struct reference){ object->address, object->node->id, step ? step->id : 0 });
}

/* A node for each small string and number of each module and class would fill the tree. */
static bool deserves_node(const struct node *owner, const struct path_step *step)
{
	return step && (step->flags & STEP_ITEM || owner->step->flags & STEP_ITEM);
}

static void reach(struct walker *walk, struct object object, uint64_t references,
		  const struct path_step *step)
{
	uint64_t size = object_size(walk, object.address, object.type);

	if (object.type->is_leaf && size <= SMALL_LEAF_MAX)
		visit(walk, object, size, deserves_node(object.node, step) ? step : NULL);
	else if (references == 1 && walk->depth < RECURSION_MAX)
		visit(walk, object, size, step);
	else
		postpone(walk, &object, step);
}

static bool is_new(struct walker *walk, uint64_t address)
{
	return address >= BLOCK_PART_BYTES && address < ADDRESS_LIMIT &&
	       walk_may_continue(walk, 1) && !cache_is_marked(walk->cache, address);
}

/* An object that seems dead may only be younger than our copy of its block. */
static const struct type *identify_afresh(struct walker *walk, uint64_t address,
					  uint64_t *references)
{
	const struct type *type = walk_identify(walk, address, references);

	if (type)
		return type;
	cache_refresh(walk->cache, address);
	type = walk_identify(walk, address, references);
	walk->totals.skipped += !type;
	walk->words += BLOCK_PARTS;
	return type;
}

void walk_follow(struct walker *walk, uint64_t address, struct node *owner,
		 const struct path_step *step)
{
	const struct type *type;
	uint64_t references;

	if (is_new(walk, address) && (type = identify_afresh(walk, address, &references)))
		reach(walk, (struct object){ address, type, owner }, references, step);
}

void walk_guess(struct walker *walk, uint64_t word, struct node *owner, bool is_wrapper)
{
	const struct type *type;
	uint64_t references;

	if (word % 8 == 0 && is_new(walk, word) && (type = walk_identify(walk, word, &references)))
		reach(walk, (struct object){ word, type, owner }, references,
		      is_wrapper && type_is_collection(type) ? NULL : type->unnamed_step);
}

void walk_guess_range(struct walker *walk, uint64_t address, uint64_t size, struct node *owner)
{
	for (uint64_t at = 0; at + 8 <= size && walk_may_continue(walk, 1); at += 8)
		walk_guess(walk, walk_word(walk, address + at), owner, false);
}

void walk_drain(struct walker *walk, unsigned int cost_limit)
{
	struct reference next;

	while (walk_may_continue(walk, 0) && queue_pop(walk->queue, cost_limit, &next)) {
		struct object object = { next.address,
					 .node = walk->tree->nodes.items[next.owner] };

		if (is_new(walk, next.address) &&
		    (object.type = identify_afresh(walk, next.address, NULL)))
			visit(walk, object, object_size(walk, next.address, object.type),
			      next.step ? walk->tree->steps.items[next.step] : NULL);
	}
}
