#include "runtime/pypy/code_list.h"

#include <string.h>

#include "base/clock.h"
#include "runtime/pypy/build.h"

#define HANDLES_MAX (1 << 21)
#define TEXT_MAX (1 << 20)
#define KEPT_BYTES_MAX (1 << 20)
#define TRIES 3

/* What a collection leaves in place of an object's type. The new address follows the header. */
#define FORWARDED ((uint32_t)-42)

/* Reading all of the list anew may take at most one part in this many of our time. */
#define REREAD_TIME_SHARE 20

/* In reads. A list that is huge and keeps changing must not hold up other processes' samples. */
static const struct budget_terms search_terms = { .at_once = 1 << 20, .per_second = 1 << 16 };

#define READS_PER_HANDLE 2
#define READS_PER_FUNCTION 64
#define HANDLES_PER_READ 256

struct handle {
	uint64_t address; /* of the weak reference, when it was last read */
	uint64_t id;	  /* of the code that it led to, or 0 */
};

struct code_list {
	VEC(struct handle) handles; /* mirrors the process's list */
	uint64_t reread_after;
	struct budget budget;
	struct table functions; /* by id: those that have been found */
	size_t kept_bytes;
};

static bool read_object(const struct instance *instance, uint64_t address, void *to, size_t size)
{
	const uint64_t *words = to;

	if (!address || memory_read(&instance->memory, address, to, size))
		return false;
	return (uint32_t)words[0] != FORWARDED ||
	       !memory_read(&instance->memory, words[1], to, size);
}

struct code_object {
	uint64_t words[PYPY_CODE_MAX / 8];
};

/* Returns the id of the code that a weak reference leads to, or 0. */
static uint64_t read_code(const struct instance *instance, uint64_t handle,
			  struct code_object *code)
{
	const struct pypy_layout *layout = &instance->interpreter->layout.pypy;
	uint64_t reference[2];

	if (!read_object(instance, handle, reference, sizeof(reference)) ||
	    !read_object(instance, reference[PYPY_WEAK_TARGET / 8], code, layout->code_span) ||
	    (uint32_t)code->words[0] != layout->code_type)
		return 0;
	return code->words[layout->code_id / 8];
}

/* Returns the bytes of a string, for free(), or NULL. */
static uint8_t *read_string(const struct instance *instance, uint64_t address, size_t *size)
{
	struct pypy_string string;
	uint8_t *bytes;

	if (memory_read(&instance->memory, address, &string, sizeof(string)))
		return NULL;
	if (string.type == FORWARDED) {
		address = string.hash;
		if (memory_read(&instance->memory, address, &string, sizeof(string)))
			return NULL;
	}
	if (string.type != instance->interpreter->layout.pypy.string_type || string.size > TEXT_MAX)
		return NULL;
	*size = string.size;
	bytes = xmalloc(*size + 1);
	if (!memory_read(&instance->memory, address + sizeof(string), bytes, *size))
		return bytes;
	free(bytes);
	return NULL;
}

static void function_free(void *item)
{
	struct pypy_function *function = item;

	for (size_t part = 0; function && part < CODE_PARTS; part++)
		free((void *)function->parts[part].bytes);
	free(function);
}

/* What was read counts only if the code object has stayed as it was. */
static struct pypy_function *read_function(struct code_list *code_list,
					   const struct instance *instance, uint64_t handle,
					   uint64_t id)
{
	const struct pypy_layout *layout = &instance->interpreter->layout.pypy;
	struct pypy_function *function;
	struct code_object code, again;
	bool steady;

	code_list->budget.spent += READS_PER_FUNCTION;
	if (read_code(instance, handle, &code) != id)
		return NULL;
	function = xcalloc(1, sizeof(*function));
	function->first_line = code.words[layout->code_first_line / 8];
	for (size_t part = 0; part < CODE_PARTS; part++)
		if (layout->code_parts[part])
			function->parts[part].bytes =
				read_string(instance, code.words[layout->code_parts[part] / 8],
					    &function->parts[part].size);

	steady = read_code(instance, handle, &again) == id;
	for (size_t part = 0; steady && part < CODE_PARTS; part++)
		steady = !layout->code_parts[part] ||
			 code.words[layout->code_parts[part] / 8] ==
				 again.words[layout->code_parts[part] / 8];
	if (steady && function->parts[CODE_NAME].bytes && function->parts[CODE_FILE].bytes)
		return function;
	function_free(function);
	return NULL;
}

/* Returns the addresses in the process's list, for free(), or NULL. */
static uint64_t *read_list(const struct instance *instance, size_t *count)
{
	const struct memory *memory = &instance->memory;
	uint64_t array = memory_word(
		memory, instance->anchor + pypy_build(instance->interpreter)->code_handles);
	uint64_t *addresses;

	*count = memory_word(memory, array + PYPY_ARRAY_LENGTH);
	if (!*count || *count > HANDLES_MAX)
		return NULL;
	addresses = xreallocarray(NULL, *count, sizeof(*addresses));
	if (!memory_read(memory, array + PYPY_ARRAY_ITEMS, addresses, *count * sizeof(*addresses)))
		return addresses;
	free(addresses);
	return NULL;
}

static bool can_afford(const struct code_list *code_list)
{
	return code_list->budget.spent < search_terms.at_once;
}

/*
 * Follows the references that have changed since they were last read, until one leads to `id`.
 * New code is put in the last free place, so the search runs backward.
 */
static struct pypy_function *search(struct code_list *code_list, const struct instance *instance,
				    uint64_t id)
{
	struct pypy_function *function = NULL;
	struct handle last = { 0 }, *handles;
	struct code_object code;
	size_t count, at;
	uint64_t *addresses;

	if (!budget_remains(&code_list->budget, search_terms))
		return NULL;
	addresses = read_list(instance, &count);
	if (!addresses)
		return NULL;
	code_list->budget.spent += count / HANDLES_PER_READ;
	while (code_list->handles.count < count)
		vec_push(&code_list->handles, (struct handle){ 0 });
	handles = code_list->handles.items;

	for (at = 0; at < count && !function && can_afford(code_list); at++)
		if (handles[at].id == id)
			function = read_function(code_list, instance, addresses[at], id);
	for (at = count; at-- && !function && can_afford(code_list);) {
		if (handles[at].address == addresses[at])
			continue;

		/* The places that were never used all hold the same dead reference. */
		if (last.address != addresses[at]) {
			last = (struct handle){ addresses[at],
						read_code(instance, addresses[at], &code) };
			code_list->budget.spent += READS_PER_HANDLE;
		}
		handles[at] = last;
		if (last.id == id)
			function = read_function(code_list, instance, last.address, id);
	}
	free(addresses);
	return function;
}

/* A new reference may have taken the very address of the one that it replaces. */
static struct pypy_function *search_anew(struct code_list *code_list,
					 const struct instance *instance, uint64_t id)
{
	struct pypy_function *function;
	uint64_t start = clock_now();

	if (start < code_list->reread_after)
		return NULL;
	code_list->handles.count = 0;
	function = search(code_list, instance, id);
	code_list->reread_after = start + REREAD_TIME_SHARE * (clock_now() - start);
	return function;
}

static void keep(struct code_list *code_list, uint64_t id, struct pypy_function *function)
{
	if (code_list->kept_bytes > KEPT_BYTES_MAX) {
		table_release(&code_list->functions, function_free);
		code_list->kept_bytes = 0;
	}
	code_list->kept_bytes += sizeof(*function);
	for (size_t part = 0; part < CODE_PARTS; part++)
		code_list->kept_bytes += function->parts[part].size;
	table_insert(&code_list->functions, hash_number(id), function);
}

const struct pypy_function *pypy_code_list_find(struct instance *instance, uint64_t id)
{
	struct code_list *code_list;
	struct pypy_function *function;

	if (!instance->runtime_state)
		instance->runtime_state = xcalloc(1, sizeof(*code_list));
	code_list = instance->runtime_state;
	function = table_find(&code_list->functions, hash_number(id), NULL, NULL);
	if (function || !id)
		return function;

	for (int tries = 0; !function && tries < TRIES; tries++)
		function = search(code_list, instance, id);
	if (!function)
		function = search_anew(code_list, instance, id);
	if (function)
		keep(code_list, id, function);
	return function;
}

void pypy_code_list_release(struct instance *instance)
{
	struct code_list *code_list = instance->runtime_state;

	if (!code_list)
		return;
	vec_release(&code_list->handles);
	table_release(&code_list->functions, function_free);
	free(code_list);
}
