/*
 * Reads the objects of a running CPython. They may change or be freed meanwhile, so any address
 * is allowed, 0 included: what is not an object of the right kind gives 0, NULL, false or -1.
 * Calls can therefore be chained, and the result checked once.
 */
#pragma once

#include "runtime/runtime.h"

/* Offsets, and 0 where the version has none. scripts/probes/object.c says how each is derived. */
struct cpython_object_layout {
	uint32_t main_thread_after_head, interpreter_sys, interpreter_modules;
	uint32_t object_type;
	uint32_t object_body; /* the first member: a size, a float's value, a cell's content */
	uint32_t type_name, type_size, type_flags, type_members, type_base;
	uint32_t type_dict_offset, type_shared_keys;
	uint32_t flag_managed_dict, flag_inline_values;
	uint32_t managed_dict_before, managed_values_before; /* they precede the object */
	uint32_t int_is_tagged;
	uint32_t tuple_items, list_items, set_used, set_mask, set_table;
	uint32_t dict_keys, dict_values, values_items, values_valid;
	uint32_t keys_size, keys_log2_size, keys_kind, keys_count, keys_indices;
	uint32_t frame_locals, code_flags, code_arguments, code_keyword_arguments;
	uint32_t code_local_names, code_local_kinds, code_cell_names, code_free_names;
};

/* The objects of one process. It is cheap to make, and there is nothing to release. */
struct cpython_heap {
	const struct instance *instance;
	struct cpython_object_layout layout;
};

struct cpython_heap cpython_heap_of(const struct instance *instance);

static inline uint64_t cpython_word(const struct cpython_heap *heap, uint64_t address)
{
	return memory_word(&heap->instance->memory, address);
}

/* A subclass is of the kind of its base, except that those of float and set are OBJECT_OTHER. */
enum object_kind {
	OBJECT_UNREADABLE,
	OBJECT_OTHER,
	OBJECT_NONE,
	OBJECT_BOOL,
	OBJECT_INT,
	OBJECT_FLOAT,
	OBJECT_STR,
	OBJECT_BYTES,
	OBJECT_TUPLE,
	OBJECT_LIST,
	OBJECT_SET, /* or frozenset */
	OBJECT_DICT,
	OBJECT_CELL,
};

struct cpython_type {
	uint64_t address, flags;
	char name[64]; /* tp_name, not yet printable: "int", "_asyncio.Task", "MyClass" */
};

/* `type` may be NULL. */
enum object_kind cpython_kind(const struct cpython_heap *heap, uint64_t object,
			      struct cpython_type *type);
bool cpython_type_is(const struct cpython_heap *heap, uint64_t object, const char *name);

/* An int's digits, of 30 bits, lowest first. Returns how many there are; `limit` are read. */
ssize_t cpython_digits(const struct cpython_heap *heap, uint64_t object, uint32_t *digits,
		       size_t limit, bool *negative);

/* An int or a bool that fits. */
bool cpython_int(const struct cpython_heap *heap, uint64_t object, int64_t *value);
bool cpython_float(const struct cpython_heap *heap, uint64_t object, double *value);

/* The first `limit` characters of a str, printable, for free(). */
char *cpython_text(const struct cpython_heap *heap, uint64_t object, size_t limit);

/* Whether it is this str, which must be ASCII and short. */
bool cpython_text_is(const struct cpython_heap *heap, uint64_t object, const char *text);

typedef VEC(uint64_t) address_list;

/* Adds up to `limit` items of a tuple, list or set, and returns how many it has in all. */
ssize_t cpython_items(const struct cpython_heap *heap, uint64_t object, size_t limit,
		      address_list *items);

/* One item of a tuple or list. */
uint64_t cpython_item(const struct cpython_heap *heap, uint64_t object, size_t index);

struct cpython_entry {
	uint64_t key, value;
};

typedef VEC(struct cpython_entry) entry_list;

/* Adds up to `limit` entries of a dict, and returns how many it has in all. */
ssize_t cpython_entries(const struct cpython_heap *heap, uint64_t dict, size_t limit,
			entry_list *entries);

/* dict[key]. A str costs a read for each entry before it; an int is found by its hash. */
uint64_t cpython_lookup(const struct cpython_heap *heap, uint64_t dict, const char *key);
uint64_t cpython_lookup_int(const struct cpython_heap *heap, uint64_t dict, uint64_t key);

/* An attribute that an instance or a module itself holds: in its dict, inline, or in a slot. */
uint64_t cpython_attribute(const struct cpython_heap *heap, uint64_t object, const char *name);

/* Where instances of this type keep one of their __slots__, or a C member; or 0. */
uint64_t cpython_type_slot_offset(const struct cpython_heap *heap, uint64_t type, const char *name);

/* Each adds to a list. Interpreters come oldest first, so the main one leads. */
void cpython_interpreters(const struct cpython_heap *heap, address_list *interpreters);

struct cpython_thread {
	uint64_t state, id; /* the PyThreadState, and threading.get_ident() */
};

typedef VEC(struct cpython_thread) thread_list;

/* Newest first. Returns -ELOOP for a list that is cyclic or endless. */
int cpython_threads(const struct cpython_heap *heap, uint64_t interpreter, thread_list *threads);

/* sys.modules, sys.modules[name], and an attribute of sys. */
uint64_t cpython_modules(const struct cpython_heap *heap, uint64_t interpreter);
uint64_t cpython_module(const struct cpython_heap *heap, uint64_t interpreter, const char *name);
uint64_t cpython_sys(const struct cpython_heap *heap, uint64_t interpreter, const char *name);
