/* What the unwinder needs to know about x86-64. */
#pragma once

#include "bpf/walk/env.h"

/* Where a signal's ucontext has them, from the stack pointer of its frame. */
#define SIGNAL_FP 120
#define SIGNAL_BASE 128
#define SIGNAL_SP 160
#define SIGNAL_PC 168
#define SIGNAL_LINK 0 /* there is no such register */

#define FRAME_RECORD_FLOATS false

#define ROW_LEAF ROW_SP(8, 0)
#define ROW_FRAME_POINTER ((struct unwind_row){ .rule = RULE_FP, .cfa = 16, .fp = -16, .ra = -8 })
#define ROW_SP(size, saved_fp)                                                                     \
	((struct unwind_row){ .rule = RULE_SP, .cfa = (size), .fp = (saved_fp), .ra = -8 })

WALK_INLINE __u64 native_strip_signature(__u64 address)
{
	return address;
}

/* The bytes are written as a number, so the first is on the right. */
#define CODE_IS(code, size, bytes) (((code) & ~0ULL >> (64 - 8 * (size))) == (bytes))

/* musl says nothing of its `mov $15, %rax; syscall`. */
WALK_INLINE bool native_is_signal_return(struct walk *walk, __u64 pc)
{
	__u64 code;

	return walk_read_word(walk, &code, pc) && code == 0x0f0000000fc0c748;
}

/* The linker describes its stubs here. */
WALK_INLINE bool native_is_stub(struct walk *walk, __u64 pc)
{
	return false;
}

/*
 * The row for an instruction of one of CPython's perf trampolines, or else RULE_NONE:
 *
 *	sub $8, %rsp; call *%rcx; add $8, %rsp; ret		without a frame pointer
 *	push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret	with one
 */
WALK_INLINE struct unwind_row native_trampoline_row(struct walk *walk, __u64 pc, bool exact)
{
	__u64 code = 0;

	walk_read_word(walk, &code, exact ? pc : pc - 2);
	if (CODE_IS(code, 7, 0xc308c48348d1ff) || (exact && CODE_IS(code, 5, 0xc308c48348)))
		return ROW_SP(16, 0);
	if (CODE_IS(code, 4, 0xc35dd1ff) ||
	    (exact && (CODE_IS(code, 5, 0xd1ffe58948) || CODE_IS(code, 2, 0xc35d))))
		return ROW_SP(16, -16);
	if (exact && (CODE_IS(code, 6, 0xd1ff08ec8348) || CODE_IS(code, 6, 0xd1ffe5894855) ||
		      CODE_IS(code, 4, 0xfa1e0ff3) || CODE_IS(code, 1, 0xc3)))
		return ROW_SP(8, 0);
	return (struct unwind_row){ .rule = RULE_NONE };
}
