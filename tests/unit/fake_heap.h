/* The objects of a CPython in a buffer, laid out as any release would have them. */
#pragma once

#include "heap/holders.h"
#include "heap/walk.h"
#include "tests/unit/fake_python.h"

#define FAKE_HEAP_BASE 0x7f0000000000ULL

struct fake_heap {
	struct space space;
	struct fake_python *python;
	struct cpython_object_layout objects;
	struct heap_layout layout;
	uint8_t *bytes;
	size_t size, used;
	uint64_t absent; /* a page that is not resident, or 0 */

	uint64_t type, str, tuple, list, dict, module; /* types */
	uint64_t modules;
	struct tree tree;
	unsigned int walks;
};

struct fake_heap *fake_heap_new(struct cpython_release release, size_t size);
void fake_heap_free(struct fake_heap *heap);

uint64_t fake_heap_allocate(struct fake_heap *heap, size_t size);
void fake_heap_put(struct fake_heap *heap, uint64_t address, uint64_t word);
uint64_t fake_heap_get(const struct fake_heap *heap, uint64_t address);

/* `size` is what an instance has beyond the header of all objects. */
uint64_t fake_type(struct fake_heap *heap, const char *name, size_t size, size_t item_size);

/* An object with one reference. `size` is as above, with its items. */
uint64_t fake_object(struct fake_heap *heap, uint64_t type, size_t size);
void fake_set_references(struct fake_heap *heap, uint64_t object, uint32_t count);

uint64_t fake_str(struct fake_heap *heap, const char *text);

/* These start empty. A dict has room for 21 items. */
uint64_t fake_list(struct fake_heap *heap, size_t capacity);
uint64_t fake_dict(struct fake_heap *heap);
void fake_append(struct fake_heap *heap, uint64_t list, uint64_t item);
void fake_insert(struct fake_heap *heap, uint64_t dict, const char *key, uint64_t value);

/* Adds a module to sys.modules, and returns its dict. */
uint64_t fake_module(struct fake_heap *heap, const char *name, const char *file);

/* Walks once more, and reports on all the walks so far. `limits` may be NULL. */
struct walk_totals fake_heap_walk(struct fake_heap *heap, const struct walk_limits *limits,
				  struct heap_report *report);
