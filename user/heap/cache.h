/* A bounded cache of an address space's blocks, and a mark for each object that has been counted.
 */
#pragma once

#include "base/table.h"
#include "heap/space.h"

#define REGION_BYTES (1 << 20)
#define REGION_BLOCKS (REGION_BYTES / BLOCK_BYTES)
#define RECENT_REGIONS 4096
#define ADDRESS_LIMIT (1ULL << 48)
#define MARK_BYTES 16 /* No two objects are closer than this. */

struct block {
	struct block **owner; /* its place in its region */
	unsigned int parts;   /* see read_block */
	uint64_t loaded_ns;
	uint64_t words[BLOCK_BYTES / 8];
};

struct cache_region {
	uint64_t number;
	uint64_t *marks; /* NULL until there is one */
	struct block *blocks[REGION_BLOCKS];
};

/* Its members are here only so that the common paths can be inlined. */
struct cache {
	struct space *space;
	struct cache_region *recent[RECENT_REGIONS];
	struct table regions;
	struct block *blocks;
	size_t block_count, loads;
	size_t footprint; /* the bytes of regions and marks */
};

struct cache *cache_new(struct space *space, size_t cache_bytes);
void cache_free(struct cache *cache);

struct cache_region *cache_find_region(struct cache *cache, uint64_t number);
struct block *cache_load(struct cache *cache, struct cache_region *region, uint64_t address);

static inline struct cache_region *cache_region(struct cache *cache, uint64_t address)
{
	uint64_t number = address / REGION_BYTES;
	struct cache_region *region = cache->recent[number % RECENT_REGIONS];

	return region && region->number == number ? region : cache_find_region(cache, number);
}

/* The word that holds `address`, or NULL. It lasts until the next call. */
static inline const uint64_t *cache_locate(struct cache *cache, uint64_t address)
{
	struct cache_region *region;
	struct block *block;

	if (address - BLOCK_PART_BYTES >= ADDRESS_LIMIT - BLOCK_PART_BYTES)
		return NULL;
	region = cache_region(cache, address);
	block = region->blocks[address / BLOCK_BYTES % REGION_BLOCKS]
			?: cache_load(cache, region, address);
	if (!(block->parts >> address % BLOCK_BYTES / BLOCK_PART_BYTES & 1))
		return NULL;
	return &block->words[address % BLOCK_BYTES / 8];
}

/* These give 0 where there is nothing to read. The address is aligned to the size. */
static inline uint64_t cache_word(struct cache *cache, uint64_t address)
{
	const uint64_t *word = cache_locate(cache, address);

	return word ? *word : 0;
}

static inline int32_t cache_int(struct cache *cache, uint64_t address)
{
	return (int32_t)(cache_word(cache, address) >> address % 8 * 8);
}

static inline uint8_t cache_byte(struct cache *cache, uint64_t address)
{
	return cache_int(cache, address);
}

bool cache_copy(struct cache *cache, uint64_t address, void *to, size_t size);

/* The next read of this address comes from the space itself. */
void cache_refresh(struct cache *cache, uint64_t address);

/* The same for a range, but for those of its blocks that were read only a moment ago. */
void cache_freshen(struct cache *cache, uint64_t address, uint64_t size);

/* When the copy of this address was made, or 0 if there is none. */
uint64_t cache_read_ns(struct cache *cache, uint64_t address);

/* What a pointer leads to may be garbage in a copy that is older than that of the pointer. */
void cache_drop_older(struct cache *cache, uint64_t address, uint64_t size, uint64_t time_ns);

static inline bool cache_is_marked(struct cache *cache, uint64_t address)
{
	const uint64_t *marks = cache_region(cache, address % ADDRESS_LIMIT)->marks;
	size_t bit = address % REGION_BYTES / MARK_BYTES;

	return marks && marks[bit / 64] >> bit % 64 & 1;
}

/* False if it was marked already. */
bool cache_mark(struct cache *cache, uint64_t address);
