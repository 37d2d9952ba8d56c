#include "base/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, size, seed);
}

uint64_t hash_text(const char *text, uint64_t seed)
{
	return text ? hash_bytes(text, strlen(text), seed) : seed;
}

uint64_t hash_number(uint64_t number)
{
	number = (number ^ number >> 32) * 0x9e3779b97f4a7c15;
	return number ^ number >> 32;
}

static size_t slot_after(const struct table *table, size_t at)
{
	return (at + 1) & (table->capacity - 1);
}

static size_t slot_home(const struct table *table, uint64_t hash)
{
	return hash & (table->capacity - 1);
}

void *table_find(const struct table *table, uint64_t hash, table_match_fn *match, const void *key)
{
	if (!table->count)
		return NULL;
	for (size_t at = slot_home(table, hash); table->slots[at].item; at = slot_after(table, at))
		if (table->slots[at].hash == hash && (!match || match(table->slots[at].item, key)))
			return table->slots[at].item;
	return NULL;
}

static void place(struct table *table, struct table_slot slot)
{
	size_t at = slot_home(table, slot.hash);

	while (table->slots[at].item)
		at = slot_after(table, at);
	table->slots[at] = slot;
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->capacity = MAX(16, 2 * old.capacity);
	table->slots = xcalloc(table->capacity, sizeof(*table->slots));
	for (size_t at = 0; at < old.capacity; at++)
		if (old.slots[at].item)
			place(table, old.slots[at]);
	free(old.slots);
}

void table_insert(struct table *table, uint64_t hash, void *item)
{
	if (4 * ++table->count > 3 * table->capacity)
		grow(table);
	place(table, (struct table_slot){ hash, item });
}

void table_remove(struct table *table, uint64_t hash, const void *item)
{
	size_t at;

	if (!table->count)
		return;
	for (at = slot_home(table, hash); table->slots[at].item != item; at = slot_after(table, at))
		if (!table->slots[at].item)
			return;
	table->slots[at].item = NULL;
	table->count--;

	/* A search stops at a hole, so whatever came after this item must find its place again. */
	for (at = slot_after(table, at); table->slots[at].item; at = slot_after(table, at)) {
		struct table_slot moved = table->slots[at];

		table->slots[at].item = NULL;
		place(table, moved);
	}
}

void table_release(struct table *table, void (*release)(void *item))
{
	void *item;

	if (release)
		table_for_each(table, item)
			release(item);
	free(table->slots);
	*table = (struct table){ 0 };
}

static bool interned_matches(const void *item, const void *key)
{
	const struct interned *a = item, *b = key;

	return a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

const struct interned *table_intern(struct table *table, const void *bytes, size_t size)
{
	struct interned key = { table->count, size, size ? bytes : "" }, *item;
	uint64_t hash = hash_bytes(key.bytes, size, 0);

	if ((item = table_find(table, hash, interned_matches, &key)))
		return item;
	item = xmalloc(sizeof(*item) + size);
	*item = (struct interned){ key.index, size, memcpy(item + 1, key.bytes, size) };
	table_insert(table, hash, item);
	return item;
}

void *table_next(const struct table *table, size_t *at)
{
	for (; *at < table->capacity; ++*at)
		if (table->slots[*at].item)
			return table->slots[*at].item;
	return NULL;
}
