/* A hash table of pointers to items that hold their own keys. All zeroes is an empty one. */
#pragma once

#include "base/util.h"

struct table {
	struct table_slot {
		uint64_t hash;
		void *item;
	} *slots;
	size_t count, capacity;
};

typedef bool table_match_fn(const void *item, const void *key);

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
uint64_t hash_text(const char *text, uint64_t seed);

/* No two numbers have the same hash, so a table keyed by number needs no `match`. */
uint64_t hash_number(uint64_t number);

void *table_find(const struct table *table, uint64_t hash, table_match_fn *match, const void *key);
void table_insert(struct table *table, uint64_t hash, void *item);
void table_remove(struct table *table, uint64_t hash, const void *item);

/* Empties the table, passing each item to `release` unless that is NULL. */
void table_release(struct table *table, void (*release)(void *item));

/* A string of bytes, numbered from 0 in the order of first sight. */
struct interned {
	uint64_t index;
	size_t size;
	const void *bytes;
};

/* For a table that holds nothing else, and is released with free(). A new one is copied. */
const struct interned *table_intern(struct table *table, const void *bytes, size_t size);

/* The first item at or after slot *at, or NULL. */
void *table_next(const struct table *table, size_t *at);

/* Sets the variable `item` to each item in turn. The table must not change meanwhile. */
#define table_for_each(table, item) for (size_t at_ = 0; ((item) = table_next(table, &at_)); at_++)
