/* The functions of a file, by address. */
#pragma once

#include "base/vec.h"
#include "binary/image.h"

struct symbol {
	uint64_t address;
	const char *name; /* as it is in the file: mangled, and not yet printable */
	uint32_t size;
	uint32_t rank; /* among the names of one address, the lowest is the best known */
};

/* All zeroes is an empty one. */
struct symbols {
	VEC(struct symbol) list;
	VEC(char *) strings;
	size_t bytes; /* of memory that it holds */
};

/* Adds those of its symbol tables and of its MiniDebugInfo. */
void symbols_add(struct symbols *symbols, const struct image *image);

/* The function that spans `address`, or NULL: the nearest name would often be a wrong one. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);

void symbols_release(struct symbols *symbols);
