#include "runtime/pypy/scan.h"

#include <string.h>

#define WINDOW_SIZE (128 << 10)
#define SECTION_MAX (128 << 20)

struct section section_named(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	if (!elf_section(file, name, &header) || header.sh_size > SECTION_MAX)
		return (struct section){ 0 };
	return (struct section){ header.sh_addr, header.sh_size };
}

bool scan_section(const struct elf_file *file, struct section section,
		  bool (*visit)(void *context, const struct window *window), void *context)
{
	const size_t capacity = WINDOW_SIZE + 2 * WINDOW_MARGIN;
	uint8_t *buffer = xcalloc(1, capacity);
	bool done = false;

	for (uint64_t at = 0; !done && at < section.size; at += WINDOW_SIZE) {
		struct window window = { buffer + WINDOW_MARGIN, 0, section.address + at };
		size_t got;

		if (at)
			memcpy(buffer, buffer + WINDOW_SIZE, WINDOW_MARGIN);
		got = elf_read(file, window.address, buffer + WINDOW_MARGIN,
			       MIN(section.size - at, WINDOW_SIZE + WINDOW_MARGIN));
		if (!got)
			break;
		memset(buffer + WINDOW_MARGIN + got, 0, capacity - WINDOW_MARGIN - got);
		window.size = MIN(got, WINDOW_SIZE);
		done = visit(context, &window);
	}
	free(buffer);
	return done;
}

const uint8_t *window_find(const struct window *window, const uint8_t *from, const void *bytes,
			   size_t size)
{
	const uint8_t *end = window->bytes + window->size;

	while (from < end && (from = memchr(from, *(const uint8_t *)bytes, end - from))) {
		if (!memcmp(from, bytes, size))
			return from;
		from++;
	}
	return NULL;
}

uint64_t file_word(const struct elf_file *file, uint64_t address)
{
	uint64_t word;

	return elf_read(file, address, &word, sizeof(word)) == sizeof(word) ? word : 0;
}
