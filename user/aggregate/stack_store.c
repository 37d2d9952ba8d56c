#include "aggregate/stack_store.h"

#include <malloc.h>
#include <string.h>

#include "aggregate/serial_cache.h"
#include "base/table.h"
#include "base/text.h"

/* Roughly what a label takes with its strings, and an item in a table. */
#define LABEL_BYTES 96
#define SLOT_BYTES (3 * sizeof(struct table_slot))

struct stored_stack {
	struct history_stack stack;
	bool kept;
	struct frame *frames[]; /* and after them the peer's text */
};

struct stack_store {
	struct table stacks, frames, labels;
	struct serial_cache copies; /* of the frames and labels of samples */
	VEC(struct frame *) scratch;
	serial_t ids;
	size_t size;
};

struct stack_store *stack_store_new(void)
{
	return xcalloc(1, sizeof(struct stack_store));
}

static void labels_free(void *labels)
{
	labels_release(labels);
	free(labels);
}

void stack_store_free(struct stack_store *store)
{
	table_release(&store->stacks, free);
	table_release(&store->frames, free);
	table_release(&store->labels, labels_free);
	serial_cache_release(&store->copies);
	vec_release(&store->scratch);
	free(store);
}

size_t stack_store_size(const struct stack_store *store)
{
	return store->size;
}

static void insert(struct stack_store *store, struct table *table, uint64_t hash, void *item)
{
	table_insert(table, hash, item);
	store->size += SLOT_BYTES + malloc_usable_size(item);
	if (table == &store->labels)
		store->size += LABEL_BYTES * ((struct labels *)item)->list.count;
}

static bool frame_matches(const void *item, const void *key)
{
	return frame_equal(item, key);
}

static struct frame *put_frame(struct stack_store *store, struct frame *frame)
{
	struct frame *own;
	uintptr_t known;
	uint64_t hash;

	if (serial_cache_find(&store->copies, frame->serial, &known))
		return (struct frame *)known;
	hash = frame_hash(frame);
	own = table_find(&store->frames, hash, frame_matches, frame);
	if (!own) {
		own = frame_copy(frame);
		insert(store, &store->frames, hash, own);
	}
	serial_cache_put(&store->copies, &frame->serial, (uintptr_t)own);
	return own;
}

static bool labels_match(const void *item, const void *key)
{
	return labels_equal(item, key);
}

static struct labels *put_labels(struct stack_store *store, struct labels *labels)
{
	struct labels *own;
	uintptr_t known;
	uint64_t hash;

	if (serial_cache_find(&store->copies, labels->serial, &known))
		return (struct labels *)known;
	hash = labels_hash(labels);
	own = table_find(&store->labels, hash, labels_match, labels);
	if (!own) {
		own = xcalloc(1, sizeof(*own));
		labels_set_all(own, labels);
		insert(store, &store->labels, hash, own);
	}
	serial_cache_put(&store->copies, &labels->serial, (uintptr_t)own);
	return own;
}

static bool stack_matches(const void *item, const void *key)
{
	const struct history_stack *one = item, *other = key;

	return one->labels == other->labels && one->wait == other->wait &&
	       text_same(one->peer, other->peer) && one->stack.depth == other->stack.depth &&
	       !memcmp(one->stack.frames, other->stack.frames, one->stack.depth * sizeof(void *));
}

const struct history_stack *stack_store_put(struct stack_store *store, const struct sample *sample)
{
	size_t depth = sample->stack.depth, size = depth * sizeof(void *);
	size_t peer_size = sample->peer ? strlen(sample->peer) + 1 : 0;
	struct history_stack key = { .labels = put_labels(store, sample->labels),
				     .wait = sample->wait,
				     .peer = sample->peer };
	struct stored_stack *own;
	uint64_t hash;

	vec_reserve(&store->scratch, depth);
	for (size_t at = 0; at < depth; at++)
		store->scratch.items[at] = put_frame(store, sample->stack.frames[at]);
	key.stack = (struct stack){ store->scratch.items, depth };
	hash = hash_bytes(key.stack.frames, size, (uintptr_t)key.labels + key.wait);
	hash = key.peer ? hash_text(key.peer, hash) : hash;
	own = table_find(&store->stacks, hash, stack_matches, &key);
	if (!own) {
		own = xmalloc(sizeof(*own) + size + peer_size);
		*own = (struct stored_stack){ .stack = key };
		own->stack.id = ++store->ids;
		own->stack.stack.frames = memcpy(own->frames, key.stack.frames, size);
		if (key.peer)
			own->stack.peer = memcpy(own->frames + depth, key.peer, peer_size);
		insert(store, &store->stacks, hash, own);
	}
	return &own->stack;
}

void stack_store_keep(const struct history_stack *stack)
{
	((struct stored_stack *)stack)->kept = true;
}

static void note_use(struct table *used, void *item)
{
	uint64_t hash = hash_number((uintptr_t)item);

	if (!table_find(used, hash, NULL, NULL))
		table_insert(used, hash, item);
}

static void sweep_table(struct stack_store *store, struct table *table, const struct table *used,
			void (*release)(void *item))
{
	struct table old = *table;

	*table = (struct table){ 0 };
	for (const struct table_slot *slot = old.slots; slot && slot < old.slots + old.capacity;
	     slot++) {
		if (slot->item && table_find(used, hash_number((uintptr_t)slot->item), NULL, NULL))
			insert(store, table, slot->hash, slot->item);
		else if (slot->item)
			release(slot->item);
	}
	table_release(&old, NULL);
}

void stack_store_sweep(struct stack_store *store)
{
	struct table used = { 0 };
	struct stored_stack *own;

	table_for_each(&store->stacks, own) {
		if (!own->kept)
			continue;
		own->kept = false;
		note_use(&used, own);
		note_use(&used, own->stack.labels);
		for (size_t at = 0; at < own->stack.stack.depth; at++)
			note_use(&used, own->frames[at]);
	}
	store->size = 0;
	sweep_table(store, &store->stacks, &used, free);
	sweep_table(store, &store->frames, &used, free);
	sweep_table(store, &store->labels, &used, labels_free);
	serial_cache_release(&store->copies);
	table_release(&used, NULL);
}
