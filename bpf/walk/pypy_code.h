/*
 * Turns the id of a PyPy code object into a slot of the cache. A process never uses an id twice,
 * so a hit needs no proof, wherever the collector has moved the object meanwhile.
 *
 * Only a frame leads from an id to its object. A function that runs without one is announced by its
 * id alone, and user space is woken to look that up while the code lives.
 */
#pragma once

#include "bpf/walk/slots.h"

#define PYPY_NAMED 1	  /* in a slot's fingerprint: user space has been sent the names */
#define PYPY_RETRY_LOG 30 /* an id without them is announced again after 2 to this power ns */

#define pypy_field(walk, type, offset) walk_field(type, (walk)->pypy.object, offset, PYPY_CODE_MAX)

WALK_INLINE bool pypy_read_object(struct walk *walk, __u64 address, __u64 span)
{
	return walk_read_span(walk, walk->pypy.object, span, PYPY_CODE_MAX, address);
}

/* Appends the part whose number is in `budget` to the record. False if it stays behind. */
WALK_ROUTINE(pypy_copy_part)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_walk *py = &walk->pypy;
	__u64 index = py->budget % CODE_PARTS, used = py->data_size;
	struct raw_code_part *part = &walk->code.parts[index];
	struct pypy_string string;

	*part = (struct raw_code_part){ 0 };
	if (!layout->code_parts[index])
		return true;
	part->object = pypy_field(walk, __u64, layout->code_parts[index]);
	bounded(used);
	if (used > sizeof(walk->code.data) - CODE_PART_MAX ||
	    !walk_read(walk, &string, sizeof(string), part->object) ||
	    string.type != layout->string_type ||
	    !walk_read_span(walk, walk->code.data + used, string.size, CODE_PART_MAX,
			    part->object + sizeof(string)))
		return false;
	part->size = string.size;
	part->width = 1;
	part->copied = true;
	py->data_size += string.size;
	return true;
}

WALK_INLINE bool pypy_copy_parts(struct walk *walk)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_walk *py = &walk->pypy;

	if (!py->code || !pypy_read_object(walk, py->code, layout->code_span) ||
	    pypy_field(walk, __u32, 0) != layout->code_type ||
	    pypy_field(walk, __u64, layout->code_id) != py->id)
		return false;
	walk->code.first_line = pypy_field(walk, __u32, layout->code_first_line);
	for (int part = 0; part < CODE_PARTS; part++) {
		py->budget = part;
		if (!pypy_copy_part(walk))
			return false;
	}
	return true;
}

/* Tells user space that slot `at` now holds the function that is being added. */
WALK_INLINE bool pypy_describe(struct walk *walk, struct code_slot *slot, __u32 at, bool known)
{
	struct raw_code *record = &walk->code;
	struct pypy_walk *py = &walk->pypy;
	__u64 size = __builtin_offsetof(struct raw_code, data);
	bool named;

	py->data_size = 0;
	named = pypy_copy_parts(walk);
	record->kind = RECORD_CODE;
	record->pid = walk->sample.pid;
	record->cpu = walk->cpu;
	record->slot = at;
	record->identity.address = py->id;
	record->parts[CODE_NAME].copied = named;
	size += py->data_size;
	bounded(size);
	if (size > sizeof(*record) || !walk_emit(walk, record, size, !named && !known))
		return false;
	slot->key = py->id;
	slot->instance = walk->instance;
	slot->fingerprint = named ? PYPY_NAMED : 0;
	slot->stamp = walk->sample.time_ns >> PYPY_RETRY_LOG;
	if (!known)
		slot->frame_words = 0;
	return true;
}

/* The slow way from `id` to a slot, or to CODE_UNKNOWN. */
WALK_ROUTINE(pypy_check_code)
{
	__u32 at = slot_choose(walk, walk->pypy.id);
	struct code_slot *slot = &walk->slots[at % CODE_SLOTS];
	bool known = slot_holds(walk, slot, walk->pypy.id);

	if (at >= CODE_SLOTS)
		return CODE_UNKNOWN;
	if (known && (slot->fingerprint == PYPY_NAMED ||
		      slot->stamp == (__u32)(walk->sample.time_ns >> PYPY_RETRY_LOG)))
		return at;
	if (pypy_describe(walk, slot, at, known))
		return at;
	walk->loss = LOSS_RING_FULL;
	return CODE_UNKNOWN;
}

WALK_INLINE __u32 pypy_find_code(struct walk *walk)
{
	__u64 at = slot_guess(walk, walk->pypy.id);
	const struct code_slot *slot = &walk->slots[at];

	if (walk->pypy.id < PYPY_ID_STEP)
		return CODE_UNKNOWN;
	if (slot_holds(walk, slot, walk->pypy.id) && slot->fingerprint == PYPY_NAMED)
		return at;
	return pypy_check_code(walk);
}
