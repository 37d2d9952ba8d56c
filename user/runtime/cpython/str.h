/* Python's str objects, as printable text. */
#pragma once

#include "runtime/runtime.h"

/* From `size` bytes of characters that are each `width` wide. NULL if that is not 1, 2 or 4. */
char *cpython_str_decode(const void *characters, size_t size, unsigned int width);

struct cpython_characters {
	uint64_t address, count;
	unsigned int width;
};

bool cpython_str_locate(const struct instance *instance, uint64_t object,
			struct cpython_characters *characters);

/*
 * Reads the first `limit` characters of the str at `object`, for free(), or gives NULL. If
 * `length` is not NULL, it gets the number of them that there are in all.
 */
char *cpython_str_read(const struct instance *instance, uint64_t object, size_t limit,
		       size_t *length);
