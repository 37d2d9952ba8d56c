#include "heap/cache.h"

#include <string.h>

#include "base/clock.h"

#define FRESH_NS (2 * NS_PER_MS)

#define MARKS_BYTES (REGION_BYTES / MARK_BYTES / 8)

struct cache *cache_new(struct space *space, size_t cache_bytes)
{
	struct cache *cache = xcalloc(1, sizeof(*cache));

	cache->space = space;
	cache->block_count = MAX(cache_bytes / sizeof(struct block), 1);
	cache->blocks = xreallocarray(NULL, cache->block_count, sizeof(struct block));
	return cache;
}

static void region_free(void *item)
{
	struct cache_region *region = item;

	free(region->marks);
	free(region);
}

void cache_free(struct cache *cache)
{
	table_release(&cache->regions, region_free);
	free(cache->blocks);
	free(cache);
}

struct cache_region *cache_find_region(struct cache *cache, uint64_t number)
{
	struct cache_region *region = table_find(&cache->regions, hash_number(number), NULL, NULL);

	if (!region) {
		region = xcalloc(1, sizeof(*region));
		region->number = number;
		table_insert(&cache->regions, hash_number(number), region);
		cache->footprint += sizeof(*region) + 2 * sizeof(struct table_slot);
	}
	cache->recent[number % RECENT_REGIONS] = region;
	return region;
}

/* The oldest block gives way, which also keeps what is read from growing stale. */
struct block *cache_load(struct cache *cache, struct cache_region *region, uint64_t address)
{
	struct block *block = &cache->blocks[cache->loads % cache->block_count];

	if (cache->loads++ >= cache->block_count && *block->owner == block)
		*block->owner = NULL;
	block->owner = &region->blocks[address / BLOCK_BYTES % REGION_BLOCKS];
	block->parts = cache->space->read_block(cache->space, address - address % BLOCK_BYTES,
						block->words);
	block->loaded_ns = clock_now();
	*block->owner = block;
	return block;
}

bool cache_copy(struct cache *cache, uint64_t address, void *to, size_t size)
{
	for (size_t done = 0, count; done < size; done += count, address += count) {
		const char *word = (const char *)cache_locate(cache, address);

		if (!word)
			return false;
		count = MIN(size - done, BLOCK_PART_BYTES - address % BLOCK_PART_BYTES);
		memcpy((char *)to + done, word + address % 8, count);
	}
	return true;
}

void cache_refresh(struct cache *cache, uint64_t address)
{
	struct cache_region *region = cache_region(cache, address % ADDRESS_LIMIT);

	region->blocks[address / BLOCK_BYTES % REGION_BLOCKS] = NULL;
}

uint64_t cache_read_ns(struct cache *cache, uint64_t address)
{
	const struct block *block = cache_region(cache, address % ADDRESS_LIMIT)
					    ->blocks[address / BLOCK_BYTES % REGION_BLOCKS];

	return block ? block->loaded_ns : 0;
}

void cache_drop_older(struct cache *cache, uint64_t address, uint64_t size, uint64_t time_ns)
{
	uint64_t end = MIN(address + size, ADDRESS_LIMIT);

	for (address -= address % BLOCK_BYTES; address < end; address += BLOCK_BYTES) {
		struct block **block = &cache_region(cache, address)
						->blocks[address / BLOCK_BYTES % REGION_BLOCKS];

		if (*block && (*block)->loaded_ns < time_ns)
			*block = NULL;
	}
}

void cache_freshen(struct cache *cache, uint64_t address, uint64_t size)
{
	cache_drop_older(cache, address, size, clock_now() - FRESH_NS);
}

bool cache_mark(struct cache *cache, uint64_t address)
{
	struct cache_region *region = cache_region(cache, address % ADDRESS_LIMIT);
	size_t bit = address % REGION_BYTES / MARK_BYTES;
	uint64_t mask = 1ULL << bit % 64;

	if (!region->marks) {
		region->marks = xcalloc(1, MARKS_BYTES);
		cache->footprint += MARKS_BYTES;
	}
	if (region->marks[bit / 64] & mask)
		return false;
	region->marks[bit / 64] |= mask;
	return true;
}
