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
#define LOAD_FRAME_WITHIN 80
#define LEAVING_WITHIN 48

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
	if (at == PYPY_TEXT_AT_ONCE || !pypy_read_text(walk, join - LOAD_FRAME_WITHIN))
		return 0;
	call->in_helper = at < HELPER_WITHIN;

	/* The runtime's own loops are called like this too, but have no frame. */
	at = pypy_find_text(walk, LOAD_FRAME, (1ULL << 8 * LOAD_FRAME_SIZE) - 1);
	if (at >= LOAD_FRAME_WITHIN)
		return 0;
	call->slot = pypy_text(lookup, __u32, at + LOAD_FRAME_SIZE);
	if (lookup->first_stop - join <= LEAVING_WITHIN)
		call->kind = CALL_CONTINUED;
	else
		call->kind = pypy_call_raised(walk, join) ? CALL_EITHER : CALL_NEW;
	return 0;
}
