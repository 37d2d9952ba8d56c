/* Searches the sections of a file that is too large to hold, a window at a time. */
#pragma once

#include "binary/elf.h"

/* A visitor may look this far before and after its window. Beyond the section lie zeroes. */
#define WINDOW_MARGIN 256

struct window {
	const uint8_t *bytes;
	size_t size;
	uint64_t address; /* at link time; a multiple of 8 if that of the section is */
};

struct section {
	uint64_t address, size;
};

/* Empty if the file has none of that name, or one too large to be true. */
struct section section_named(const struct elf_file *file, const char *name);

static inline bool section_has(struct section section, uint64_t address)
{
	return address - section.address < section.size;
}

/* Shows each window in turn, until `visit` returns true. Returns whether it did. */
bool scan_section(const struct elf_file *file, struct section section,
		  bool (*visit)(void *context, const struct window *window), void *context);

/* The next place, from `from` on, where these bytes begin in the window; or NULL. */
const uint8_t *window_find(const struct window *window, const uint8_t *from, const void *bytes,
			   size_t size);

/* The pointer or 64-bit number at a link-time address, or 0. */
uint64_t file_word(const struct elf_file *file, uint64_t address);
