/*
 * The types of a build's objects, from the table that it carries for its heap dumps: a compressed
 * text with a line for each type, which names its fields, and an array of the types' ids.
 */
#pragma once

#include "runtime/pypy/scan.h"

struct pypy_types {
	char *text;
	uint32_t *ids; /* by line */
	size_t count;
};

/* False if the section has no table. */
bool pypy_types_load(struct pypy_types *types, const struct elf_file *file, struct section data);
void pypy_types_release(struct pypy_types *types);

/* The id in the header of an object of this type, or 0. */
uint32_t pypy_type_id(const struct pypy_types *types, const char *type);

/*
 * The offset of a field of the size of a word, or 0. `start` is where the type's own fields begin,
 * after those of its parent. With a NULL `field` it is where they end, if at most one is smaller.
 */
uint32_t pypy_type_offset(const struct pypy_types *types, const char *type, uint32_t start,
			  const char *field);
