/*
 * Tells what call a block of PyPy's machine code is in the middle of.
 *
 * The JIT calls a Python function that it has not inlined by that function's own machine code, and
 * in the same way it goes on with an inlined one that has come to a loop. The shadow stack does not
 * tell the two apart, and has nothing on the callee while that runs in the interpreter after all.
 * The calling instructions, which pypy_text.h shows, say more.
 */
#pragma once

#include "bpf/walk/pypy_text.h"

/* Distances from the JOIN. They vary by a few bytes with the sizes of addresses. */
#define HELPER_WITHIN 64
#define START_WITHIN 156
#define LEAVING_WITHIN 48

#define STORE_MAP_LAST 32 /* from that start */
#define STUB_CONSTANTS 4

/* The address that the call in `text` goes to, or 0. */
WALK_INLINE __u64 pypy_call_target(struct walk *walk)
{
	const struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u32 at = pypy_find_text(walk, STORE_MAP, ~0U);

	if (at < 10 || at > STORE_MAP_LAST)
		return 0;
	if (pypy_text(lookup, __u16, at + 4) == SET_R11)
		return pypy_text(lookup, __u64, at + 6);
	if (pypy_text(lookup, __u16, at - 10) != SET_R11 ||
	    (pypy_text(lookup, __u32, at + 4) & 0xffffff) != ADD_TO_R11)
		return 0;
	return pypy_text(lookup, __u64, at - 8) + pypy_text(lookup, __s32, at + 7);
}

/* Looks at the call that returns to just after the lookup's address. */
WALK_ROUTINE(pypy_read_call)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	struct pypy_call *call = &walk->pypy.call;
	__u64 join = lookup->address + 1 - lookup->node.key;
	__u32 at;

	call->kind = CALL_OTHER;
	if (!pypy_read_text(walk, join))
		return 0;
	at = pypy_find_text(walk, JOIN, JOIN_MASK);
	join += at;
	if (at == PYPY_TEXT_AT_ONCE || !pypy_read_text(walk, join - START_WITHIN))
		return 0;
	call->in_helper = at < HELPER_WITHIN;

	/* The runtime's own loops are called like this too, but have no frame. */
	if (pypy_find_text(walk, LOAD_FRAME, LOAD_FRAME_MASK) == PYPY_TEXT_AT_ONCE)
		return 0;
	call->target = pypy_call_target(walk);
	if (lookup->first_stop - join <= LEAVING_WITHIN)
		call->kind = CALL_CONTINUED;
	else
		call->kind = pypy_call_raised(walk, join) ? CALL_EITHER : CALL_NEW;
	return 0;
}

/* A block begins with the objects that it uses, and a stub's include the code that it is for. */
WALK_ROUTINE(pypy_name_stub)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_lookup *lookup = &walk->pypy.lookup;

	for (__u64 at = 0; at < STUB_CONSTANTS; at++) {
		__u64 object;
		__u32 type;

		if (walk_read_word(walk, &object, lookup->node.key + 8 * at) &&
		    walk_read(walk, &type, sizeof(type), object) && type == layout->code_type)
			return walk_read_word(walk, &lookup->ids[0], object + layout->code_id);
	}
	return false;
}
