/* The items of tuples, lists, sets, deques and numpy's arrays. */
#include "heap/walk.h"

#define LENGTH_MAX (1ULL << 39)
#define LARGE_COLLECTION 4096
#define BATCH_MAX (1 << 20)
#define NEARBY_BYTES (1 << 20)
#define KEY_TAG 1

#define DEQUE_BLOCK_ITEMS 64
#define DEQUE_BLOCK_BYTES (8ULL * (DEQUE_BLOCK_ITEMS + 2))
#define NDARRAY_DIMENSIONS_MAX 64
#define NDARRAY_OWNS_DATA 4

void freshen_if_long(struct walker *walk, uint64_t collection, uint64_t length_offset)
{
	if (walk_word(walk, collection + length_offset) >= LONG_COLLECTION_ITEMS)
		cache_freshen(walk->cache, collection, length_offset + 32);
}

void freshen_part(struct walker *walk, uint64_t collection, uint64_t address, uint64_t size)
{
	cache_drop_older(walk->cache, address, size, cache_read_ns(walk->cache, collection));
	cache_freshen(walk->cache, address, size);
}

void note_length(struct walker *walk, const struct object *collection, uint64_t length_offset)
{
	uint64_t address = collection->address + length_offset;
	uint64_t length = walk_word(walk, address);
	struct node *node = collection->node;

	if (length > LENGTH_MAX)
		return;
	node->items += length;
	if (length > node->longest.length || !node->longest.object)
		node->longest = (struct container){ collection->address, address, length };
}

static void add_to_batch(struct walker *walk, uint64_t address, uint64_t tag)
{
	if (address && address < ADDRESS_LIMIT && !cache_is_marked(walk->cache, address))
		vec_push(&walk->batch, address | tag);
}

static bool gather(struct walker *walk, uint64_t collection, const struct slots *slots,
		   uint64_t from, uint64_t to)
{
	if (to >= from + LONG_COLLECTION_ITEMS)
		freshen_part(walk, collection, slots->address + 8 * from * slots->stride,
			     8 * (to - from) * slots->stride);
	for (uint64_t at = from; at < to && walk_may_continue(walk, 1); at++) {
		uint64_t slot = slots->address + 8 * at * slots->stride;
		const uint64_t *item = cache_locate(walk->cache, slot);

		if (!item)
			return false;
		add_to_batch(walk, *item, 0);
		if (slots->keyed)
			add_to_batch(walk, walk_word(walk, slot - 8), KEY_TAG);
	}
	return true;
}

static int compare_addresses(const void *one, const void *other)
{
	uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;

	return (a > b) - (a < b);
}

/* Items in the order of their hashes would each cost a read of a block. */
static void sort_if_scattered(uint64_t *items, size_t count)
{
	size_t jumps = 0;

	if (count < LARGE_COLLECTION)
		return;
	for (size_t at = 2; at < count; at++)
		jumps += items[at] - items[at - 2] + NEARBY_BYTES > 2 * NEARBY_BYTES;
	if (jumps > count / 8)
		qsort(items, count, sizeof(*items), compare_addresses);
}

static void visit_batch(struct walker *walk, size_t first, struct node *owner)
{
	size_t end = walk->batch.count;

	if (end > first)
		sort_if_scattered(walk->batch.items + first, end - first);
	for (size_t at = first; at < end; at++) {
		uint64_t item = walk->batch.items[at];

		walk_follow(walk, item & ~KEY_TAG, owner,
			    item & KEY_TAG ? walk->steps.key : walk->steps.item);
	}
	walk->batch.count = first;
}

/* A large collection may move its items while they are visited, so each batch looks for them. */
void items_visit(struct walker *walk, const struct object *collection, locate_fn *locate)
{
	uint64_t batch = MAX(MIN(walk->limits.memory / 256, BATCH_MAX), LARGE_COLLECTION);
	size_t first = walk->batch.count;
	struct slots slots;
	bool whole = locate(walk, collection->address, &slots);

	for (uint64_t at = 0; whole && at < slots.count && walk_may_continue(walk, 0);
	     at += batch) {
		if (at) {
			cache_refresh(walk->cache, collection->address);
			whole = locate(walk, collection->address, &slots);
		}
		whole = whole &&
			gather(walk, collection->address, &slots, at, MIN(at + batch, slots.count));
		visit_batch(walk, first, collection->node);
	}
	walk->totals.skipped += !whole;
}

static bool locate_tuple(struct walker *walk, uint64_t tuple, struct slots *slots)
{
	*slots = (struct slots){ tuple + walk->objects->tuple_items, walk_body(walk, tuple), 1,
				 false };
	return slots->count <= LENGTH_MAX;
}

void tuple_visit(struct walker *walk, const struct object *tuple)
{
	note_length(walk, tuple, walk->objects->object_body);
	items_visit(walk, tuple, locate_tuple);
}

static bool locate_list(struct walker *walk, uint64_t list, struct slots *slots)
{
	*slots = (struct slots){ walk_word(walk, list + walk->objects->list_items),
				 walk_body(walk, list), 1, false };
	return slots->count <= MIN(walk_word(walk, list + walk->layout.list_allocated), LENGTH_MAX);
}

void list_visit(struct walker *walk, const struct object *list)
{
	uint64_t capacity;

	freshen_if_long(walk, list->address, walk->objects->object_body);
	capacity = walk_word(walk, list->address + walk->layout.list_allocated);
	if (!walk_charge(walk, list, walk_word(walk, list->address + walk->objects->list_items),
			 8 * MIN(capacity, LENGTH_MAX)))
		return;
	note_length(walk, list, walk->objects->object_body);
	items_visit(walk, list, locate_list);
}

static bool locate_set(struct walker *walk, uint64_t set, struct slots *slots)
{
	uint64_t mask = walk_word(walk, set + walk->objects->set_mask);

	*slots = (struct slots){ walk_word(walk, set + walk->objects->set_table), mask + 1, 2,
				 false };
	return mask < LENGTH_MAX && !(mask & (mask + 1));
}

void set_visit(struct walker *walk, const struct object *set)
{
	struct slots slots;

	freshen_if_long(walk, set->address, walk->objects->set_used);
	if (!locate_set(walk, set->address, &slots)) {
		walk->totals.skipped++;
		return;
	}
	if (slots.address != set->address + walk->layout.set_small_table &&
	    !walk_charge(walk, set, slots.address, 16 * slots.count))
		return;
	note_length(walk, set, walk->objects->set_used);
	items_visit(walk, set, locate_set);
}

/*
 * In _collectionsmodule.c a deque has its length, its first and last blocks, and the index of its
 * first item. A block has a link to the left, its items, and a link to the right.
 */
void deque_visit(struct walker *walk, const struct object *deque)
{
	uint64_t body = deque->address + walk->objects->object_body;
	uint64_t left, block, index, read_ns;
	size_t first = walk->batch.count;

	freshen_if_long(walk, deque->address, walk->objects->object_body);
	left = walk_word(walk, body);
	block = walk_word(walk, body + 8);
	index = walk_word(walk, body + 24) % DEQUE_BLOCK_ITEMS;
	read_ns = cache_read_ns(walk->cache, body + 8);

	note_length(walk, deque, walk->objects->object_body);
	do {
		uint64_t count = MIN(left, DEQUE_BLOCK_ITEMS - index);
		struct slots slots = { block + 8 * (1 + index), count, 1, false };

		cache_drop_older(walk->cache, block, DEQUE_BLOCK_BYTES, read_ns);
		if (!cache_locate(walk->cache, block) || !cache_mark(walk->cache, block) ||
		    !gather(walk, deque->address, &slots, 0, count)) {
			walk->totals.skipped++;
			break;
		}
		walk_charge(walk, deque, block, DEQUE_BLOCK_BYTES);
		block = walk_word(walk, block + 8 * (DEQUE_BLOCK_ITEMS + 1));
		left -= count;
		index = 0;
		if (walk->batch.count - first >= 16 * LARGE_COLLECTION)
			visit_batch(walk, first, deque->node);
	} while (left && walk_may_continue(walk, 1));
	visit_batch(walk, first, deque->node);
}

/* The start of PyArrayObject_fields, which numpy 1 and 2 share. */
struct ndarray {
	uint64_t data;
	int32_t dimension_count;
	uint64_t dimensions, strides, base, descriptor;
	int32_t flags;
};

/* An array that owns its data is contiguous, so its longest stride spans all of it. */
static uint64_t read_ndarray(struct walker *walk, uint64_t address, struct ndarray *array)
{
	uint64_t size = 0;

	if (!cache_copy(walk->cache, address + walk->objects->object_body, array, sizeof(*array)))
		*array = (struct ndarray){ 0 };
	if (!(array->flags & NDARRAY_OWNS_DATA))
		return 0;
	for (int64_t at = 0; at < MIN(array->dimension_count, NDARRAY_DIMENSIONS_MAX); at++) {
		uint64_t length = walk_word(walk, array->dimensions + 8 * at), span;

		if (!length ||
		    __builtin_mul_overflow(length, walk_word(walk, array->strides + 8 * at), &span))
			return 0;
		size = MAX(size, span);
	}
	return size;
}

static bool locate_ndarray(struct walker *walk, uint64_t address, struct slots *slots)
{
	struct ndarray array;
	uint64_t size = read_ndarray(walk, address, &array);

	*slots = (struct slots){ array.data, size / 8, 1, false };
	return true;
}

/* A view owns nothing, and keeps the array or the buffer that does. */
void ndarray_visit(struct walker *walk, const struct object *object)
{
	struct ndarray array;
	uint64_t size = read_ndarray(walk, object->address, &array);

	/* A descriptor has its scalar type, and then a character for the kind of its items. */
	uint8_t kind = cache_byte(walk->cache, array.descriptor + walk->objects->object_body + 8);

	walk_follow(walk, array.base, object->node, NULL);
	if (size && walk_charge_malloc(walk, object, array.data, size) && kind == 'O')
		items_visit(walk, object, locate_ndarray);
}
