/*
 * Unwinds a thread's native stack, after the runtime's walker has had its turn.
 *
 * Each frame goes by the row that its file's table has for it, which for code that keeps a frame
 * pointer says just that. Code without a row is a trampoline, or is tried by its frame pointer.
 *
 * The runtime's words give an address on the C stack for each call from C into Python. The frame
 * that takes up such an address is the eval loop's, whatever it is called. It is also a point from
 * which to go on, past code that nothing describes: 3.14's JIT, or a file that is new to us.
 */
#pragma once

#include "bpf/walk/env.h"

#ifdef __bpf__
#include "bpf/walk/native_bpf.h"
#else
#include "bpf/walk/native_host.h"
#endif

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#include "bpf/walk/native_x86.h"
#else
#include "bpf/walk/native_arm64.h"
#endif

#define NATIVE_WORDS_MAX (WORDS_MAX - KERNEL_FRAMES_MAX - 8)
#define NATIVE_FRAME_MAX (64 << 20)
#define NULL_PAGE 4096
#define SEEK_WORDS 16

#define INTERPRETER_SPAN (64 << 20) /* its code lies within this much below its state */
#define EVAL_FRAME_MAX 1024	    /* how far the eval loop's frame reaches from an entry */
#define JIT_FRAMES_MAX 512	    /* what the JIT's own frames take up */
#define SHIM_FRAME_MAX 72	    /* too little for anything but the way into the JIT */

WALK_INLINE bool native_read_stack(struct walk *walk, __u64 *to, __u64 address)
{
	struct native_walk *native = &walk->native;
	__u64 window = address & ~(STACK_WINDOW - 1ULL);

	if (window != native->window)
		native->window = walk_read(walk, native->stack, STACK_WINDOW, window) ? window : 1;
	*to = native->stack[address / 8 % (STACK_WINDOW / 8)];
	return window == native->window && !(address % 8);
}

WALK_INLINE void native_enter_region(struct walk *walk, __u64 address)
{
	struct native_walk *native = &walk->native;

	native->address = address;
	if (address - native->region.start >= native->region.size)
		native_find_region(walk);
}

/* Finds the region of a piece of code, and the row for it. */
WALK_INLINE void native_locate(struct walk *walk, __u64 address)
{
	struct native_walk *native = &walk->native;
	const struct region *region = &native->region;

	native_enter_region(walk, address);
	native->offset = address - region->start + region->offset;
	native->row = (struct unwind_row){ .rule = RULE_NONE };
	if (region->table.count)
		native_find_row(walk);
}

WALK_INLINE bool native_is_near_interpreter(const struct walk *walk, __u64 address)
{
	return walk->anchor - address < INTERPRETER_SPAN;
}

WALK_INLINE int native_end(struct walk *walk, enum loss loss)
{
	walk_push(walk, WORD_GAP, loss);
	return STEP_DONE;
}

/* Gives up on this frame, and looks for that of the next eval loop if there is one. */
WALK_INLINE int native_lose(struct walk *walk, enum loss loss)
{
	struct native_walk *native = &walk->native;
	__u64 sp = native->registers.sp;

	if (!native->entry || walk_option(walk, WALK_ONLY_FP) || walk->layout.jit_frame_end)
		return native_end(walk, loss);
	native->gap = loss;
	native->scan = native->entry - sp < EVAL_FRAME_MAX ? sp : native->entry - EVAL_FRAME_MAX;
	native->scan &= ~7ULL;
	native->scan_fp = native->registers.fp;
	return STEP_AGAIN;
}

WALK_INLINE bool native_may_be_eval_fp(const struct native_walk *native, __u64 fp)
{
	return fp - native->entry - 1 < EVAL_FRAME_MAX && !(fp % 16);
}

/* CPython's JIT is called by the eval loop itself, so going past it leaves nothing out. */
WALK_INLINE bool native_skipped_only_jit(const struct native_walk *native)
{
	return native->gap == LOSS_GENERATED_CODE &&
	       native->scan - native->registers.sp <=
		       (native->compiled ? JIT_FRAMES_MAX : SHIM_FRAME_MAX);
}

/* Whether the function of `row` has the entry in its frame, if it is returned to from `scan`. */
WALK_INLINE bool native_scan_fits(const struct native_walk *native)
{
	const struct unwind_row *row = &native->row;

	if (FRAME_RECORD_FLOATS)
		return row->fp && native->scan_fp >= native->scan &&
		       native->scan_fp - row->fp - native->entry - 1 <
			       (row->rule == RULE_SP ? (__u64)row->cfa : EVAL_FRAME_MAX);
	return row->rule == RULE_SP
		       ? native->scan + row->cfa > native->entry
		       : row->rule == RULE_FP && native_may_be_eval_fp(native, native->scan_fp);
}

/* Tries one word below the entry: does it return to a function whose frame takes in the entry? */
WALK_INLINE int native_scan(struct walk *walk)
{
	struct native_walk *native = &walk->native;
	__u64 word;

	if (native->scan >= native->entry || !native_read_stack(walk, &word, native->scan))
		return native_end(walk, native->gap);
	native->scan += 8;
	if (FRAME_RECORD_FLOATS)
		native_read_stack(walk, &native->scan_fp, native->scan - 16);
	else if (!native_may_be_eval_fp(native, native->scan_fp))
		native->scan_fp = word;
	word = native_strip_signature(word);
	if (!native_is_near_interpreter(walk, word))
		return STEP_AGAIN;

	native_locate(walk, word - 1);
	if (!native_scan_fits(native))
		return STEP_AGAIN;
	if (!native_skipped_only_jit(native))
		walk_push(walk, WORD_GAP, native->gap);
	native->registers.pc = word;
	native->registers.sp = native->scan;
	native->registers.fp = native->scan_fp;
	native->exact = false;
	native->sp_unsure = FRAME_RECORD_FLOATS;
	native->scan = 0;
	return STEP_AGAIN;
}

WALK_INLINE int native_cross_signal(struct walk *walk)
{
	struct native_registers *registers = &walk->native.registers;
	__u64 sp = registers->sp;

	if (!native_read_stack(walk, &registers->fp, sp + SIGNAL_FP) ||
	    !native_read_stack(walk, &registers->base, sp + SIGNAL_BASE) ||
	    (SIGNAL_LINK && !native_read_stack(walk, &registers->link, sp + SIGNAL_LINK)) ||
	    !native_read_stack(walk, &registers->sp, sp + SIGNAL_SP) ||
	    !native_read_stack(walk, &registers->pc, sp + SIGNAL_PC))
		return native_lose(walk, LOSS_BAD_STACK);
	walk->native.exact = true;
	return STEP_AGAIN;
}

/* The caller's stack pointer, or 0. */
WALK_INLINE __u64 native_frame_address(struct walk *walk)
{
	const struct native_registers *registers = &walk->native.registers;
	const struct unwind_row *row = &walk->native.row;
	__u64 stored;

	switch (row->rule) {
	case RULE_SP:
		if (FRAME_RECORD_FLOATS && walk->native.sp_unsure)
			return row->fp ? registers->fp - row->fp : 0;
		return registers->sp + row->cfa;
	case RULE_FP:
		return registers->fp + row->cfa;
	case RULE_BASE:
		return walk->native.exact ? registers->base + row->cfa : 0;
	case RULE_PLT:
		return registers->sp + ((__s32)(registers->pc % 16) < row->cfa ? 8 : 16);
	case RULE_AT_SP:
		return walk_read_word(walk, &stored, registers->sp + row->cfa) ? stored + 8 : 0;
	case RULE_AT_FP:
		return walk_read_word(walk, &stored, registers->fp + row->cfa) ? stored : 0;
	}
	return 0;
}

/* Works out `caller` by `row`, if that leads up the stack. */
WALK_INLINE bool native_apply_row(struct walk *walk)
{
	struct native_walk *native = &walk->native;
	const struct unwind_row *row = &native->row;
	struct native_registers *caller = &native->caller;
	__u64 cfa = native_frame_address(walk), size = cfa - native->registers.sp;
	__u64 saved_fp = row->rule == RULE_AT_FP ? native->registers.fp : cfa + row->fp;

	*caller = native->registers;
	caller->sp = cfa;
	if (size > NATIVE_FRAME_MAX ||
	    (saved_fp != cfa && !native_read_stack(walk, &caller->fp, saved_fp)))
		return false;
	caller->pc = caller->link;
	return row->ra ? size && native_read_stack(walk, &caller->pc, cfa + row->ra)
		       : native->exact;
}

/* One copy serves all the uncommon frames. */
WALK_ROUTINE(native_apply_uncommon_row)
{
	return native_apply_row(walk);
}

/* Moves on to `caller` if that is in code; `loss` is what to say otherwise. */
WALK_INLINE int native_enter_caller(struct walk *walk, enum loss loss)
{
	struct native_walk *native = &walk->native;

	native->caller.pc = native_strip_signature(native->caller.pc);
	native_enter_region(walk, native->caller.pc - 1);
	if (native->region.kind == REGION_DATA)
		return native_lose(walk, loss);
	native->low = native->registers.sp;
	native->size = native->caller.sp - native->low;
	native->registers = native->caller;
	native->exact = native->sp_unsure = false;
	return STEP_AGAIN;
}

WALK_INLINE int native_to_caller(struct walk *walk, enum loss loss)
{
	return native_apply_uncommon_row(walk) ? native_enter_caller(walk, loss)
					       : native_lose(walk, loss);
}

/* The same by a frame record that may lie anywhere in its frame, and so tells nothing of sp. */
WALK_INLINE int native_follow_record(struct walk *walk, enum loss loss)
{
	struct native_walk *native = &walk->native;
	__u64 fp = native->registers.fp, saved = 0;
	int step;

	/* The _start of glibc 2.17, which conda-forge links with, points fp at argc. */
	if (!native->exact && !native->entry && fp == native->registers.sp &&
	    native_read_stack(walk, &saved, fp) && saved - 1 < NULL_PAGE)
		return STEP_DONE;

	/* A leaf has no record, and following its caller's would leave that caller out. */
	if (native->exact && !walk_option(walk, WALK_ONLY_FP) &&
	    (!native_read_stack(walk, &saved, fp + 8) || saved != native->registers.link))
		return native_lose(walk, loss);
	step = native_to_caller(walk, loss);
	if (native->registers.sp == fp + 16) {
		native->sp_unsure = true;
		native->size = walk_option(walk, WALK_ONLY_FP) && native->registers.fp > fp
				       ? native->registers.fp - native->low
				       : native->size;
	}
	return step;
}

/* For code that has no row. `loss` is what to say if it keeps no frame pointer either. */
WALK_INLINE int native_follow_fp(struct walk *walk, enum loss loss)
{
	struct native_walk *native = &walk->native;
	__u64 fp = native->registers.fp;

	if (walk_option(walk, WALK_ONLY_TABLES))
		return native_lose(walk, loss);
	if (fp < NULL_PAGE && !native->entry && !native->exact)
		return STEP_DONE;

	/* One beyond the next eval loop is not this function's, but was left by a caller. */
	if (native->entry > native->registers.sp && fp > native->entry &&
	    !walk_option(walk, WALK_ONLY_FP) &&
	    !native_is_near_interpreter(walk,
					native->region.table.library ? native->registers.pc : 0))
		return native_lose(walk, loss);
	native->row = ROW_FRAME_POINTER;
	return FRAME_RECORD_FLOATS ? native_follow_record(walk, loss)
				   : native_to_caller(walk, loss);
}

WALK_INLINE void native_push(struct walk *walk, enum word_tag tag, __u64 value)
{
	walk_push(walk, tag, value | (walk->native.exact ? 0 : NATIVE_RETURN));
	if (walk_option(walk, WALK_PCS))
		walk_push(walk, WORD_PC, walk->native.registers.pc);
}

WALK_INLINE int native_generated_frame(struct walk *walk)
{
	const struct layout *layout = &walk->layout;
	struct native_walk *native = &walk->native;
	__u64 pc = native->registers.pc, below = native->entry - native->registers.sp;

	/* It may be one of the JIT's stubs that runs, whose frame then counts as its caller's. */
	if (layout->jit_frame_end && below < EVAL_FRAME_MAX) {
		native->row = (struct unwind_row){
			.rule = RULE_SP,
			.cfa = below + layout->jit_frame_end,
			.fp = layout->jit_saved_fp - layout->jit_frame_end,
			.ra = -8,
		};
		native_push(walk, WORD_GENERATED, pc);
		return native_to_caller(walk, LOSS_BAD_STACK);
	}
	native->row = native_trampoline_row(walk, pc, native->exact);
	if (native->row.rule == RULE_NONE) {
		native_push(walk, WORD_GENERATED, pc);
		return native_follow_fp(walk, LOSS_GENERATED_CODE);
	}
	native_push(walk, WORD_GENERATED, pc | NATIVE_TRAMPOLINE);
	return native_to_caller(walk, LOSS_BAD_STACK);
}

WALK_INLINE int native_file_frame(struct walk *walk)
{
	struct native_walk *native = &walk->native;
	const struct unwind_table *table = &native->region.table;

	if (!table->library)
		return native_lose(walk, LOSS_TABLE_PENDING);
	if (table->state == TABLE_GENERATED)
		return native_generated_frame(walk);
	native_push(walk, WORD_NATIVE, PLACE(table->library, native->offset + !native->exact));

	switch (native->row.rule) {
	case RULE_ROOT:
		return native->entry ? native_lose(walk, LOSS_BAD_STACK) : STEP_DONE;
	case RULE_SIGNAL:
		return native_cross_signal(walk);
	case RULE_UNSUPPORTED:
		return native_lose(walk, LOSS_NO_UNWIND);
	case RULE_NONE:
		if (table->state == TABLE_DAMAGED)
			return native_lose(walk, LOSS_BAD_FILE);
		if (native_is_signal_return(walk, native->registers.pc))
			return native_cross_signal(walk);
		if (!native->exact || !native_is_stub(walk, native->registers.pc))
			return native_follow_fp(walk, LOSS_NO_UNWIND);
		native->row = ROW_LEAF;
	}
	return native_apply_row(walk) ? native_enter_caller(walk, LOSS_BAD_STACK)
				      : native_lose(walk, LOSS_BAD_STACK);
}

/* Reads some more of the runtime's words, in search of its next entry. */
WALK_ROUTINE(native_seek)
{
	struct native_walk *native = &walk->native;

	WALK_ROLLED for (int words = 0; words < SEEK_WORDS; words++)
	{
		__u64 word = walk->sample.words[native->cursor % WORDS_MAX];

		if (native->cursor++ >= native->runtime_words)
			return STEP_DONE;
		if (WORD_TAG(word) == WORD_COMPILED)
			native->compiled = true;
		if (WORD_TAG(word) == WORD_ENTRY) {
			native->entry = WORD_VALUE(word);
			return STEP_DONE;
		}
	}
	return STEP_AGAIN;
}

WALK_ROUTINE(native_step)
{
	struct native_walk *native = &walk->native;

	if (native->seeking && !native_seek(walk))
		return STEP_AGAIN;
	native->seeking = false;
	if (walk->sample.length >= NATIVE_WORDS_MAX)
		return native_end(walk, LOSS_TOO_DEEP);
	if (native->entry - native->low < native->size) {
		walk_push(walk, WORD_OWNER, native->entry);
		native->entry = native->compiled = 0;
		native->seeking = true;
		return STEP_AGAIN;
	}
	native->size = 0;
	if (native->scan)
		return native_scan(walk);

	native_locate(walk, native->registers.pc - !native->exact);
	switch (native->region.kind) {
	case REGION_FILE:
		return native_file_frame(walk);
	case REGION_GENERATED:
		return native_generated_frame(walk);
	}
	return native_lose(walk, LOSS_BAD_STACK);
}

WALK_LOOP(native_steps, native_step, 2 * WORDS_MAX)

/* Adds the frames from `registers` up. A thread that runs no Python has those at least. */
WALK_INLINE void native_walk(struct walk *walk)
{
	struct native_walk *native = &walk->native;

	if (walk->loss == LOSS_NO_FRAMES)
		walk->loss = LOSS_NONE;
	if (walk->loss)
		return;
	native->exact = native->seeking = true;
	native->compiled = native->sp_unsure = false;
	native->cursor = 0;
	native->runtime_words = walk->sample.length;
	native->entry = native->size = native->scan = native->region.size = 0;
	native->window = 1;
	if (!native_steps(walk))
		native_end(walk, LOSS_TOO_DEEP);
	if (WORD_TAG(walk->sample.words[0]) == WORD_GAP)
		walk->loss = LOSS_NO_FRAMES;
}
