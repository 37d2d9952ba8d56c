/*
 * Searches a block of PyPy's machine code for the few instructions that say what its codemap does
 * not. A call of a Python function's machine code, or of an inlined function's loop, is always this
 * (see call_assembler in jit/backend/llsupport/assembler.py):
 *
 *            mov  $MAP, %r11
 *            mov  %r11, 32(%rbp)       STORE_MAP
 *            lea  N(%r11), %r11        ADD_TO_R11, or else SET_R11
 *            call *%r11                the callee's code, or a stub that calls the interpreter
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

#include "bpf/walk/env.h"

#define STORE_MAP 0x205d894c
#define SET_R11 0xbb49
#define ADD_TO_R11 0x9b8d4d
#define LOAD_FRAME 0xb58b48c78948ULL
#define LOAD_FRAME_MASK 0xffffffffffffULL
#define JOIN 0x834800408b4804ebULL
#define JOIN_MASK 0xffff00ffffffffffULL

/* cmpq $0, (%r11): the second guard, unless the call raised while it was traced. */
#define NO_EXCEPTION 0x003b8349
#define SECOND_GUARD_AT 27

/* add $184, %rsp; ret: how a block ends that returns. */
#define EPILOGUE 0xc3000000b8c48148ULL

#define pypy_text(lookup, type, offset) walk_field(type, (lookup)->text, offset, PYPY_TEXT_AT_ONCE)

/* Copies a piece of the block's machine code to `text`. Zeroes follow its end. */
WALK_INLINE bool pypy_read_text(struct walk *walk, __u64 offset)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u64 size = lookup->block.size - offset;

	if (size < sizeof(lookup->text))
		__builtin_memset(lookup->text, 0, sizeof(lookup->text));
	else
		size = sizeof(lookup->text);
	return offset < lookup->block.size &&
	       walk_read_span(walk, lookup->text, size, sizeof(lookup->text),
			      lookup->node.key + offset);
}

WALK_ROUTINE(pypy_search_text)
{
	const struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u64 sought = lookup->sought, mask = lookup->sought_mask, at;

	for (at = 0; at < PYPY_TEXT_AT_ONCE; at++)
		if ((pypy_text(lookup, __u64, at) & mask) == sought)
			break;
	return at;
}

/* Where `text` first has these bytes, or PYPY_TEXT_AT_ONCE. */
WALK_INLINE __u32 pypy_find_text(struct walk *walk, __u64 bytes, __u64 mask)
{
	walk->pypy.lookup.sought = bytes;
	walk->pypy.lookup.sought_mask = mask;
	return pypy_search_text(walk);
}

/* Of the call whose JOIN is at this offset of the block. */
WALK_INLINE bool pypy_call_raised(struct walk *walk, __u64 join)
{
	__u32 guard;

	return !walk_read(walk, &guard, sizeof(guard),
			  walk->pypy.lookup.node.key + join + SECOND_GUARD_AT) ||
	       guard != NO_EXCEPTION;
}
