/* Source lines and inlined functions, from DWARF. */
#pragma once

#include "base/util.h"

#define INLINED_MAX 32

struct lines;

/* Its strings belong to the struct lines, and are not yet printable. */
struct source_place {
	const char *function; /* NULL for the outermost, which has a symbol */
	const char *path;     /* or NULL */
	uint32_t line;
};

/* NULL if there is no DWARF to use. It borrows the file, and dwz's shared one unless that is -1. */
struct lines *lines_open(int fd, int shared_fd);
void lines_close(struct lines *lines);

/* Roughly how much memory it may come to hold. */
size_t lines_bytes(const struct lines *lines);

/* Fills in the functions at a link-time address, innermost first, and returns how many. */
size_t lines_find(struct lines *lines, uint64_t address, struct source_place places[INLINED_MAX]);
