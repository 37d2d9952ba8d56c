#include "runtime/cpython/str.h"

#include <string.h>

#include "base/text.h"

enum {
	STATE_KIND = 7,
	STATE_COMPACT = 8,
	STATE_ASCII = 16,
};

char *cpython_str_decode(const void *characters, size_t size, unsigned int width)
{
	char *utf8, *text;
	size_t used = 0;

	if (width != 1 && width != 2 && width != 4)
		return NULL;
	utf8 = xmalloc(2 * size);
	for (size_t at = 0; at + width <= size; at += width) {
		uint32_t point = 0;

		memcpy(&point, (const char *)characters + at, width);
		/* This is how Python keeps the bytes of a path that is not UTF-8. */
		if (point >= 0xdc80 && point <= 0xdcff)
			utf8[used++] = (char)point;
		else
			used += utf8_encode(point <= 0x10ffff ? point : 0xfffd, utf8 + used);
	}
	text = text_printable_bytes(utf8, used);
	free(utf8);
	return text;
}

bool cpython_str_locate(const struct instance *instance, uint64_t object,
			struct cpython_characters *characters)
{
	const struct cpython_layout *layout = &instance->interpreter->layout.cpython;
	uint8_t header[CPYTHON_HEADER_MAX];
	uint64_t data;
	uint32_t state;

	if (memory_read(&instance->memory, object, header, layout->str_ascii_data))
		return false;
	memcpy(&characters->count, header + layout->str_length, sizeof(characters->count));
	memcpy(&state, header + layout->str_state, sizeof(state));
	state >>= layout->str_kind_shift;

	/* An instance of a subclass keeps its characters apart. */
	data = object + (state & STATE_COMPACT && state & STATE_ASCII ? layout->str_ascii_data
								      : layout->str_compact_data);
	characters->address = state & STATE_COMPACT ? data : memory_word(&instance->memory, data);
	characters->width = state & STATE_KIND;
	return true;
}

char *cpython_str_read(const struct instance *instance, uint64_t object, size_t limit,
		       size_t *length)
{
	struct cpython_characters characters;
	char *copy, *text = NULL;
	size_t size;

	if (!cpython_str_locate(instance, object, &characters))
		return NULL;
	size = MIN(characters.count, limit) * characters.width;
	copy = xmalloc(size);
	if (!memory_read(&instance->memory, characters.address, copy, size))
		text = cpython_str_decode(copy, size, characters.width);
	free(copy);
	if (length)
		*length = characters.count;
	return text;
}
