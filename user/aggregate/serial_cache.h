/* What one consumer has made of frames and label sets, found again by their serials. */
#pragma once

#include "model/frame.h"

/* It is direct-mapped, and grows as it fills. All zeroes is an empty one. */
struct serial_cache {
	struct serial_slot {
		serial_t serial;
		uintptr_t value;
	} *slots;
	size_t size, puts;
};

static inline bool serial_cache_find(const struct serial_cache *cache, serial_t serial,
				     uintptr_t *value)
{
	const struct serial_slot *slot;

	if (!serial || !cache->size)
		return false;
	slot = &cache->slots[serial & (cache->size - 1)];
	*value = slot->value;
	return slot->serial == serial;
}

/* Gives the object a serial, if it has none. */
void serial_cache_put(struct serial_cache *cache, serial_t *serial, uintptr_t value);

void serial_cache_release(struct serial_cache *cache);
