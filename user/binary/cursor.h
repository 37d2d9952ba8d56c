/* Reads the numbers of DWARF from bytes that may end anywhere. */
#pragma once

#include <string.h>

#include "base/util.h"

struct cursor {
	const uint8_t *at, *end;
	bool broken; /* it ran out, or met nonsense; all further reads give 0 */
};

static inline bool cursor_more(const struct cursor *cursor)
{
	return cursor->at < cursor->end;
}

static inline uint64_t cursor_break(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->broken = true;
	return 0;
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	if (size > (uint64_t)(cursor->end - start))
		cursor_break(cursor);
	else
		cursor->at += size;
	return (struct cursor){ start, cursor->at, cursor->broken };
}

static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size)
{
	struct cursor bytes = cursor_take(cursor, size);
	uint64_t number = 0;

	if (!bytes.broken)
		memcpy(&number, bytes.at, size);
	return number;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	return cursor_more(cursor) ? *cursor->at++ : cursor_break(cursor);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_byte(cursor);

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		return is_signed && byte & 0x40 && shift < 57 ? number | ~0ULL << (shift + 7)
							      : number;
	}
	return cursor_break(cursor);
}

#define cursor_uleb(cursor) cursor_leb(cursor, false)
#define cursor_sleb(cursor) cursor_leb(cursor, true)
