#include "heap/allocators.h"

#include "heap/cache.h"

#define STRIDE_BYTES (2 << 20) /* So much is passed over at once if none of it is resident. */
#define CACHE_BYTES (1 << 20)

/* pymalloc's struct pool_header, which has been the same in every release. */
struct pool {
	uint32_t blocks_used, padding;
	uint64_t links[3];
	uint32_t arena, size_class, next_offset, last_offset;
};

#define POOL_ALIGNMENT 16
#define POOL_CLASSES 32

static void measure_pool(struct space *space, uint64_t address, uint64_t size,
			 struct allocator_usage *usage)
{
	uint64_t block, used, resident;
	struct pool pool;

	if (!space->read(space, address, &pool, sizeof(pool)) || pool.size_class >= POOL_CLASSES)
		return;
	block = (pool.size_class + 1ULL) * POOL_ALIGNMENT;
	used = pool.blocks_used * block;
	if (pool.last_offset != size - block || pool.next_offset > size || used > size)
		return;
	resident = size == BLOCK_PART_BYTES || pool.next_offset > pool.last_offset
			   ? size
			   : space->resident_bytes(space, address, size);
	usage->used += MIN(used, resident);
	usage->free += resident - MIN(used, resident);
}

void pymalloc_measure(struct space *space, const struct heap_layout *layout,
		      struct address_range range, struct allocator_usage *usage)
{
	uint64_t size = layout->pool_size;

	for (uint64_t start = roundup(range.start, size); start < range.end;
	     start += STRIDE_BYTES) {
		uint64_t end = MIN(start + STRIDE_BYTES, range.end);

		if (space->resident_bytes(space, start, end - start))
			for (uint64_t at = start; at + size <= end; at += size)
				measure_pool(space, at, size, usage);
	}
}

/* A segment is cut into slices, and a run of those is a page of blocks of one size, or is free. */
static uint64_t measure_segment(struct cache *cache, const struct heap_layout *layout,
				uint64_t segment, uint64_t room, struct allocator_usage *usage)
{
	uint64_t size = cache_word(cache, segment + layout->segment_size);
	uint64_t slices = cache_word(cache, segment + layout->segment_slice_count);
	uint64_t entries = cache_word(cache, segment + layout->segment_slice_entries);
	uint64_t resident, used = 0, run;

	if (!entries || size > room || slices != size / layout->slice_bytes ||
	    entries > MIN(slices, layout->segment_alignment / layout->slice_bytes))
		return 0;
	for (uint64_t at = 0; at < entries; at += MAX(run, 1)) {
		uint64_t slice = segment + layout->segment_slices + at * layout->slice_size;
		uint64_t blocks = (uint32_t)cache_int(cache, slice + layout->slice_used);
		uint64_t block = (uint32_t)cache_int(cache, slice + layout->slice_block_size);

		run = MIN((uint32_t)cache_int(cache, slice), slices - at);
		if (blocks && block)
			used += MIN(blocks * block,
				    cache->space->resident_bytes(cache->space,
								 segment + at * layout->slice_bytes,
								 run * layout->slice_bytes));
	}
	resident = cache->space->resident_bytes(cache->space, segment, size);
	usage->used += used;
	usage->free += resident - MIN(used, resident);
	return size;
}

void mimalloc_measure(struct space *space, const struct heap_layout *layout,
		      struct address_range range, struct allocator_usage *usage)
{
	struct cache *cache = cache_new(space, CACHE_BYTES);
	uint64_t alignment = layout->segment_alignment, size;

	for (uint64_t at = roundup(range.start, alignment); at < range.end;
	     at += roundup(MAX(size, 1), alignment))
		size = measure_segment(cache, layout, at, range.end - at, usage);
	cache_free(cache);
}

/* A chunk's second word is its size, whose lowest bit says whether the one before it is in use. */
#define CHUNK_MIN 32
#define CHUNK_FLAGS 7ULL
#define CHUNK_PREVIOUS_USED 1
#define THREAD_HEAP_BYTES (64ULL << 20)

static uint64_t chunk_size(struct cache *cache, uint64_t chunk, uint64_t end)
{
	uint64_t size = cache_word(cache, chunk + 8) & ~CHUNK_FLAGS;

	return size >= CHUNK_MIN && size % 16 == 0 && chunk < end && size <= end - chunk ? size : 0;
}

/* A heap that changes under the scan ends it early, and the rest then counts as in use. */
static uint64_t free_in_chunks(struct cache *cache, uint64_t chunk, uint64_t end)
{
	uint64_t free_bytes = 0, size;

	for (; (size = chunk_size(cache, chunk, end)); chunk += size) {
		bool is_top = end - (chunk + size) < CHUNK_MIN;

		if (!is_top && cache_word(cache, chunk + size + 8) & CHUNK_PREVIOUS_USED)
			continue;
		free_bytes += size < BLOCK_PART_BYTES
				      ? size
				      : cache->space->resident_bytes(cache->space, chunk, size);
	}
	return free_bytes;
}

uint64_t glibc_free_in_main_heap(struct space *space, struct address_range range)
{
	struct cache *cache = cache_new(space, CACHE_BYTES);
	uint64_t free_bytes = free_in_chunks(cache, range.start, range.end);

	cache_free(cache);
	return free_bytes;
}

/*
 * A thread's heap starts with its arena, the heap before it and its size. The first chunk follows
 * that header, which grew in glibc 2.35, and in an arena's first heap it follows the arena too.
 */
static uint64_t free_in_thread_heap(struct cache *cache, uint64_t heap)
{
	static const uint64_t first_chunks[] = { 32, 48, 2240, 2256 };
	uint64_t arena = cache_word(cache, heap), size = cache_word(cache, heap + 16);

	if ((arena % THREAD_HEAP_BYTES != 32 && arena % THREAD_HEAP_BYTES != 48) ||
	    size > THREAD_HEAP_BYTES || size % BLOCK_PART_BYTES)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(first_chunks); i++)
		if (chunk_size(cache, heap + first_chunks[i], heap + size))
			return free_in_chunks(cache, heap + first_chunks[i], heap + size);
	return 0;
}

uint64_t glibc_free_in_thread_heaps(struct space *space, struct address_range range)
{
	uint64_t at = roundup(range.start, THREAD_HEAP_BYTES), free_bytes = 0;
	struct cache *cache;

	if (at >= range.end)
		return 0;
	cache = cache_new(space, CACHE_BYTES);
	for (; at < range.end; at += THREAD_HEAP_BYTES)
		free_bytes += free_in_thread_heap(cache, at);
	cache_free(cache);
	return free_bytes;
}
