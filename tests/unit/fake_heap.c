#include "tests/unit/fake_heap.h"

#include <string.h>

#define TYPE_BYTES 1024
#define FLAG_UNICODE_SUBCLASS (1 << 28)
#define FLAG_DICT_SUBCLASS (1 << 29)
#define STR_COMPACT_ASCII (1 | 8 | 16)

static bool is_mapped(struct space *space, uint64_t address, uint64_t size)
{
	const struct fake_heap *heap = (struct fake_heap *)space;

	return size <= heap->size && address - FAKE_HEAP_BASE <= heap->size - size;
}

/* The interpreter's own state lies in the fake_python. */
static bool read_resident(struct space *space, uint64_t address, void *to, size_t size)
{
	const struct fake_heap *heap = (struct fake_heap *)space;

	if (!is_mapped(space, address, size))
		return !memory_read(&heap->python->instance.memory, address, to, size);
	if (address - heap->absent < BLOCK_PART_BYTES)
		return false;
	memcpy(to, heap->bytes + (address - FAKE_HEAP_BASE), size);
	return true;
}

static unsigned int read_block(struct space *space, uint64_t address, void *to)
{
	unsigned int parts = 0;

	for (size_t at = 0; at < BLOCK_BYTES; at += BLOCK_PART_BYTES)
		parts |= read_resident(space, address + at, (char *)to + at, BLOCK_PART_BYTES)
			 << at / BLOCK_PART_BYTES;
	return parts;
}

static uint64_t resident_bytes(struct space *space, uint64_t address, uint64_t size)
{
	return is_mapped(space, address, size) ? size : 0;
}

uint64_t fake_heap_allocate(struct fake_heap *heap, size_t size)
{
	heap->used += roundup(size, 16);
	if (heap->used > heap->size)
		abort();
	return FAKE_HEAP_BASE + heap->used - roundup(size, 16);
}

static void put_bytes(struct fake_heap *heap, uint64_t address, const void *bytes, size_t size)
{
	if (!is_mapped(&heap->space, address, size))
		abort();
	memcpy(heap->bytes + (address - FAKE_HEAP_BASE), bytes, size);
}

void fake_heap_put(struct fake_heap *heap, uint64_t address, uint64_t word)
{
	put_bytes(heap, address, &word, sizeof(word));
}

uint64_t fake_heap_get(const struct fake_heap *heap, uint64_t address)
{
	uint64_t word;

	memcpy(&word, heap->bytes + (address - FAKE_HEAP_BASE), sizeof(word));
	return word;
}

void fake_set_references(struct fake_heap *heap, uint64_t object, uint32_t count)
{
	put_bytes(heap, object + heap->layout.references_local, &count, sizeof(count));
}

uint64_t fake_object(struct fake_heap *heap, uint64_t type, size_t size)
{
	uint64_t object = fake_heap_allocate(heap, heap->objects.object_body + size);

	fake_set_references(heap, object, 1);
	fake_heap_put(heap, object + heap->objects.object_type, type ?: object);
	return object;
}

uint64_t fake_type(struct fake_heap *heap, const char *name, size_t size, size_t item_size)
{
	uint64_t type = fake_object(heap, heap->type, TYPE_BYTES);
	uint64_t text = fake_heap_allocate(heap, strlen(name) + 1);

	put_bytes(heap, text, name, strlen(name));
	fake_heap_put(heap, type + heap->objects.type_name, text);
	fake_heap_put(heap, type + heap->objects.type_size, heap->objects.object_body + size);
	fake_heap_put(heap, type + heap->layout.type_item_size, item_size);
	return type;
}

uint64_t fake_str(struct fake_heap *heap, const char *text)
{
	const struct cpython_layout *layout = heap->python->layout;
	uint64_t str = fake_object(heap, heap->str,
				   layout->str_ascii_data - layout->str_length + strlen(text) + 1);

	fake_heap_put(heap, str + layout->str_length, strlen(text));
	fake_heap_put(heap, str + layout->str_state, STR_COMPACT_ASCII << layout->str_kind_shift);
	put_bytes(heap, str + layout->str_ascii_data, text, strlen(text));
	return str;
}

uint64_t fake_list(struct fake_heap *heap, size_t capacity)
{
	uint64_t list = fake_object(heap, heap->list, 24);

	fake_heap_put(heap, list + heap->objects.list_items,
		      fake_heap_allocate(heap, 8 * capacity));
	fake_heap_put(heap, list + heap->layout.list_allocated, capacity);
	return list;
}

static uint64_t increment(struct fake_heap *heap, uint64_t address)
{
	fake_heap_put(heap, address, fake_heap_get(heap, address) + 1);
	return fake_heap_get(heap, address) - 1;
}

void fake_append(struct fake_heap *heap, uint64_t list, uint64_t item)
{
	uint64_t index = increment(heap, list + heap->objects.object_body);

	fake_heap_put(heap, fake_heap_get(heap, list + heap->objects.list_items) + 8 * index, item);
}

#define DICT_LOG2_SIZE 5
#define DICT_SIZE (1 << DICT_LOG2_SIZE)

uint64_t fake_dict(struct fake_heap *heap)
{
	const struct cpython_object_layout *layout = &heap->objects;
	uint64_t dict = fake_object(heap, heap->dict, 32);
	uint64_t keys = fake_heap_allocate(heap, layout->keys_indices + DICT_SIZE * (1 + 24));

	if (layout->keys_size)
		fake_heap_put(heap, keys + layout->keys_size, DICT_SIZE);
	else
		fake_heap_put(heap, keys + layout->keys_log2_size, DICT_LOG2_SIZE);
	fake_heap_put(heap, dict + layout->dict_keys, keys);
	return dict;
}

void fake_insert(struct fake_heap *heap, uint64_t dict, const char *key, uint64_t value)
{
	const struct cpython_object_layout *layout = &heap->objects;
	uint64_t keys = fake_heap_get(heap, dict + layout->dict_keys);
	uint64_t entry = keys + layout->keys_indices + DICT_SIZE +
			 24 * increment(heap, keys + layout->keys_count);

	increment(heap, dict + layout->object_body);
	fake_heap_put(heap, entry + 8, fake_str(heap, key));
	fake_heap_put(heap, entry + 16, value);
}

uint64_t fake_module(struct fake_heap *heap, const char *name, const char *file)
{
	uint64_t module = fake_object(heap, heap->module, 64), dict = fake_dict(heap);

	fake_heap_put(heap, module + heap->objects.object_body, dict);
	fake_insert(heap, dict, "__name__", fake_str(heap, name));
	fake_insert(heap, dict, "__file__", fake_str(heap, file));
	fake_insert(heap, heap->modules, name, module);
	return dict;
}

static void add_types(struct fake_heap *heap)
{
	heap->type = fake_type(heap, "type", TYPE_BYTES, 0);
	heap->str = fake_type(heap, "str", 48, 0);
	heap->tuple =
		fake_type(heap, "tuple", heap->objects.tuple_items - heap->objects.object_body, 8);
	heap->list = fake_type(heap, "list", 24, 0);
	heap->dict = fake_type(heap, "dict", 32, 0);
	heap->module = fake_type(heap, "module", 64, 0);
	fake_heap_put(heap, heap->type + heap->objects.type_flags, FLAG_TYPE_SUBCLASS);
	fake_heap_put(heap, heap->str + heap->objects.type_flags, FLAG_UNICODE_SUBCLASS);
	fake_heap_put(heap, heap->dict + heap->objects.type_flags, FLAG_DICT_SUBCLASS);
}

struct fake_heap *fake_heap_new(struct cpython_release release, size_t size)
{
	struct fake_heap *heap = xcalloc(1, sizeof(*heap));

	heap->space = (struct space){ read_block, read_resident, resident_bytes, is_mapped };
	heap->python = fake_python_new(release);
	fake_export_objects(heap->python);
	heap->objects = cpython_heap_of(&heap->python->instance).layout;
	heap->layout = heap_layout_of(&heap->python->interpreter);
	heap->size = roundup(size, BLOCK_BYTES);
	heap->bytes = xcalloc(1, heap->size);
	add_types(heap);
	heap->modules = fake_dict(heap);
	fake_put(heap->python, heap->python->interpreter_state + heap->objects.interpreter_modules,
		 heap->modules, 8);
	tree_init(&heap->tree, 1 << 20);
	return heap;
}

void fake_heap_free(struct fake_heap *heap)
{
	tree_release(&heap->tree);
	fake_python_free(heap->python);
	free(heap->bytes);
	free(heap);
}

struct walk_totals fake_heap_walk(struct fake_heap *heap, const struct walk_limits *limits,
				  struct heap_report *report)
{
	struct walk_limits ample = { 4 << 20, 1 << 26 };
	struct walk_totals totals;

	tree_begin_walk(&heap->tree, heap->walks++);
	totals = walk_heap(&heap->python->instance, &heap->space, &heap->tree,
			   limits ? *limits : ample);
	heap_report_release(report);
	*report = (struct heap_report){ 0 };
	holders_report(&heap->tree, heap->walks, NULL, report);
	return totals;
}
