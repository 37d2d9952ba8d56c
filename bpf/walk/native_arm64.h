/* What the unwinder needs to know about arm64. */
#pragma once

#include "bpf/walk/env.h"

/* Where a signal's ucontext has them, from the stack pointer of its frame. */
#define SIGNAL_BASE 464
#define SIGNAL_FP 544
#define SIGNAL_LINK 552
#define SIGNAL_SP 560
#define SIGNAL_PC 568

/* The saved fp and return address may lie anywhere in a frame. GCC puts them at the bottom. */
#define FRAME_RECORD_FLOATS true

#define ROW_FRAME_POINTER ((struct unwind_row){ .rule = RULE_FP, .cfa = 16, .fp = -16, .ra = -8 })
#define ROW_PUSHED ((struct unwind_row){ .rule = RULE_SP, .cfa = 16, .fp = -16, .ra = -8 })
#define ROW_LEAF ((struct unwind_row){ .rule = RULE_SP })

#define PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, -16]! */
#define SP_TO_FP 0x910003fd
#define CALL_X3 0xd63f0060
#define POP_RECORD 0xa8c17bfd
#define RETURN 0xd65f03c0
#define JUMP_X17 0xd61f0220 /* to x16, 0x20 less */
#define BTI_C 0xd503245f
#define SIGN_LINK 0xd503233f /* paciasp; with the B key, 0x40 more */
#define CHECK_LINK 0xd50323bf
#define SIGRETURN_TO_X8 0xd2801168
#define SYSTEM_CALL 0xd4000001

/* Pointer authentication keeps its signature in the bits that no address uses. */
WALK_INLINE __u64 native_strip_signature(__u64 address)
{
#ifdef __bpf__
	return address & ((1ULL << (settings.address_bits & 63)) - 1);
#else
	/* Our own stack lies at the top of the address space, which may be of 39 to 48 bits. */
	return address & ~0ULL >> __builtin_clzl((__u64)__builtin_frame_address(0));
#endif
}

WALK_INLINE bool native_code_is(struct walk *walk, __u64 pc, __u32 first, __u32 second)
{
	__u64 code;

	return walk_read_word(walk, &code, pc) && code == ((__u64)second << 32 | first);
}

/* The vDSO comes without call frame information. */
WALK_INLINE bool native_is_signal_return(struct walk *walk, __u64 pc)
{
	return native_code_is(walk, pc, SIGRETURN_TO_X8, SYSTEM_CALL);
}

/* So do the linker's stubs, which load an address in up to four instructions and jump to it. */
WALK_INLINE bool native_is_stub(struct walk *walk, __u64 pc)
{
	__u32 code[5];
	bool jumps = false;

	if (!walk_read(walk, code, sizeof(code), pc))
		return false;
	for (int at = 0; at < 5; at++)
		jumps |= (code[at] | 0x20) == JUMP_X17;
	return jumps;
}

/*
 * The row for an instruction of one of CPython's perf trampolines, or else RULE_NONE:
 *
 *	[paciasp or bti c]; stp x29, x30, [sp, -16]!; mov x29, sp; blr x3;
 *	ldp x29, x30, [sp], 16; [autiasp]; ret
 */
WALK_INLINE struct unwind_row native_trampoline_row(struct walk *walk, __u64 pc, bool exact)
{
	__u32 here = POP_RECORD;
	int to_call = -1;

	if (exact && !walk_read(walk, &here, sizeof(here), pc))
		return (struct unwind_row){ .rule = RULE_NONE };
	if (here == BTI_C || (here & ~0x40) == SIGN_LINK)
		to_call = 3;
	else if (here == PUSH_RECORD)
		to_call = 2;
	else if (here == SP_TO_FP || here == CALL_X3)
		to_call = here == SP_TO_FP;
	else if (here == RETURN || (here & ~0x40) == CHECK_LINK)
		to_call = -2;

	if (native_code_is(walk, pc + 4 * to_call, CALL_X3, POP_RECORD))
		return to_call >= -1 && to_call <= 1 ? ROW_PUSHED : ROW_LEAF;
	if (here == RETURN && native_code_is(walk, pc - 12, CALL_X3, POP_RECORD))
		return ROW_LEAF;
	return (struct unwind_row){ .rule = RULE_NONE };
}
