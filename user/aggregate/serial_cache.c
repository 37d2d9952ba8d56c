#include "aggregate/serial_cache.h"

#define SIZE_FIRST (1 << 9)
#define SIZE_LAST (1 << 18)

static void cache_grow(struct serial_cache *cache)
{
	size_t size = cache->size ? 2 * cache->size : SIZE_FIRST;
	struct serial_slot *slots = xcalloc(size, sizeof(*slots));

	for (size_t at = 0; at < cache->size; at++)
		if (cache->slots[at].serial)
			slots[cache->slots[at].serial & (size - 1)] = cache->slots[at];
	free(cache->slots);
	cache->slots = slots;
	cache->size = size;
}

void serial_cache_put(struct serial_cache *cache, serial_t *serial, uintptr_t value)
{
	static _Atomic serial_t serials;

	if (++cache->puts > cache->size / 2 && cache->size < SIZE_LAST)
		cache_grow(cache);
	if (!*serial)
		*serial = ++serials;
	cache->slots[*serial & (cache->size - 1)] = (struct serial_slot){ *serial, value };
}

void serial_cache_release(struct serial_cache *cache)
{
	free(cache->slots);
	*cache = (struct serial_cache){ 0 };
}
