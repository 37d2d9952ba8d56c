#include "runtime/cpython/locals.h"

#include "runtime/cpython/repr.h"

#define LOCALS_MAX 256
#define NAME_CHARACTERS_MAX 128
#define READ_TRIES 3

#define CODE_VARARGS 0x4
#define CODE_VARKEYWORDS 0x8
#define KIND_CELL_OR_FREE 0xc0
#define REFERENCE_TAGS 3ULL /* from 3.14; both are set in a small int that is no object */

/* What a code object says about the slots of its frames. */
struct slots {
	address_list names;
	uint8_t kinds[LOCALS_MAX];
	size_t arguments;
};

static uint32_t code_number(const struct cpython_heap *heap, uint64_t code, uint32_t offset)
{
	return (uint32_t)cpython_word(heap, code + offset);
}

static bool add_names(const struct cpython_heap *heap, uint64_t member, struct slots *slots)
{
	return cpython_items(heap, cpython_word(heap, member), LOCALS_MAX - slots->names.count,
			     &slots->names) >= 0;
}

static bool slots_read(const struct cpython_heap *heap, uint64_t code, struct slots *slots)
{
	const struct cpython_object_layout *layout = &heap->layout;
	uint32_t flags = code_number(heap, code, layout->code_flags);
	size_t plain;

	slots->arguments = (size_t)code_number(heap, code, layout->code_arguments) +
			   code_number(heap, code, layout->code_keyword_arguments) +
			   !!(flags & CODE_VARARGS) + !!(flags & CODE_VARKEYWORDS);
	if (!add_names(heap, code + layout->code_local_names, slots))
		return false;
	if (layout->code_local_kinds)
		return !memory_read(&heap->instance->memory,
				    cpython_word(heap, code + layout->code_local_kinds) +
					    heap->instance->interpreter->layout.cpython.bytes_data,
				    slots->kinds, slots->names.count);

	for (plain = slots->names.count; plain < LOCALS_MAX; plain++)
		slots->kinds[plain] = KIND_CELL_OR_FREE;
	return add_names(heap, code + layout->code_cell_names, slots) &&
	       add_names(heap, code + layout->code_free_names, slots);
}

/* Up to 3.10, an argument that a closure uses moves to a second slot of the same name. */
static bool is_argument(const struct slots *slots, size_t index)
{
	for (size_t at = 0; at < slots->arguments && at <= index; at++)
		if (slots->names.items[at] == slots->names.items[index])
			return true;
	return false;
}

static uint64_t value_in(const struct cpython_heap *heap, uint64_t slot, uint8_t kind)
{
	uint64_t value = cpython_word(heap, slot);

	if ((value & REFERENCE_TAGS) == REFERENCE_TAGS)
		return 0;
	value &= ~REFERENCE_TAGS;
	if (kind & KIND_CELL_OR_FREE && cpython_kind(heap, value, NULL) == OBJECT_CELL)
		return cpython_word(heap, value + heap->layout.object_body);
	return value;
}

/* The slot must hold the object both before and after, or that may have been freed in between. */
static bool describe(const struct cpython_heap *heap, uint64_t slot, uint8_t kind,
		     struct local *local)
{
	for (int tries = 0; tries < READ_TRIES; tries++) {
		local->address = value_in(heap, slot, kind);
		if (!local->address)
			return false;
		local->repr = cpython_repr(heap, local->address);
		if (value_in(heap, slot, kind) == local->address)
			return true;
		free(local->repr);
	}
	local->repr = xstrdup("<changing>");
	return true;
}

int cpython_local_index(const struct cpython_heap *heap, uint64_t code, const char *name,
			bool *in_cell)
{
	struct slots slots = { 0 };
	int index = slots_read(heap, code, &slots) ? (int)slots.names.count : 0;

	while (index-- && !cpython_text_is(heap, slots.names.items[index], name))
		continue;
	*in_cell = index >= 0 && slots.kinds[index] & KIND_CELL_OR_FREE;
	vec_release(&slots.names);
	return index;
}

uint64_t cpython_frame_code(const struct cpython_heap *heap, uint64_t frame)
{
	return value_in(heap, frame + heap->instance->interpreter->layout.cpython.frame_code, 0);
}

uint64_t cpython_local(const struct cpython_heap *heap, uint64_t frame, const char *name)
{
	bool in_cell;
	int index = cpython_local_index(heap, cpython_frame_code(heap, frame), name, &in_cell);

	return index < 0 ? 0
			 : value_in(heap, frame + heap->layout.frame_locals + 8ULL * index,
				    in_cell ? KIND_CELL_OR_FREE : 0);
}

local_list *cpython_locals(const struct instance *instance, uint64_t frame)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	uint64_t code_slot = frame + instance->interpreter->layout.cpython.frame_code;
	uint64_t code = value_in(&heap, code_slot, 0);
	struct slots slots = { 0 };
	local_list *locals = NULL;

	if (cpython_type_is(&heap, code, "code") && slots_read(&heap, code, &slots))
		locals = xcalloc(1, sizeof(*locals));
	for (size_t at = 0; locals && at < slots.names.count; at++) {
		struct local local = { .argument = is_argument(&slots, at) };

		if (!describe(&heap, frame + heap.layout.frame_locals + 8 * at, slots.kinds[at],
			      &local))
			continue;
		local.name = cpython_text(&heap, slots.names.items[at], NAME_CHARACTERS_MAX)
				     ?: xstrdup("?");
		vec_push(locals, local);
	}
	vec_release(&slots.names);
	if (value_in(&heap, code_slot, 0) == code)
		return locals;
	local_list_free(locals);
	return NULL;
}
