/*
 * Tells what call a block of PyPy's machine code is in the middle of.
 *
 * The JIT calls a Python function that it has not inlined by that function's own machine code, and
 * in the same way it goes on with an inlined one that has come to a loop. The shadow stack does not
 * tell the two apart, and has nothing on the callee while that runs in the interpreter after all.
 * But the instructions are always these (see call_assembler in jit/backend/llsupport/assembler.py):
 *
 *            call CALLEE               its machine code, or a stub that calls the interpreter
 *            ...                       to `done` if that ran to its end
 *            mov  %rax, %rdi           LOAD_FRAME
 *            mov  SLOT(%rbp), %rsi     the callee's frame
 *            call HELPER               finishes the call in the interpreter
 *            ...
 *            jmp  .+4                  JOIN
 *      done: mov  N(%rax), %rax
 *            ...                       two guards, after which a function with a loop is left
 */
#pragma once

#include "bpf/walk/pypy_codemap.h"

#define JOIN 0x834800408b4804ebULL
#define JOIN_MASK 0xffff00ffffffffffULL
#define LOAD_FRAME 0xb58b48c78948ULL
#define LOAD_FRAME_SIZE 6
#define NO_EXCEPTION 0x003b8349 /* cmpq $0, (%r11) */

/* Distances from the JOIN. They vary by a few bytes with the sizes of addresses. */
#define HELPER_WITHIN 64
#define LOAD_FRAME_WITHIN 80
#define SECOND_GUARD_AT 27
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
	else if (pypy_text(lookup, __u32, LOAD_FRAME_WITHIN + SECOND_GUARD_AT) == NO_EXCEPTION)
		call->kind = CALL_NEW;
	else
		call->kind = CALL_EITHER;
	return 0;
}
