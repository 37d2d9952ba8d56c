/*
 * Walks the frames of a PyPy thread.
 *
 * The functions come from the shadow stack that PyPy keeps for vmprof, even while that is off. It
 * has an entry for each interpreted call, and one for each entry into machine code.
 *
 * It is all one loop, whose phase says what the next step does, so that calls do not nest deeply.
 */
#pragma once

#include "bpf/walk/pypy_call.h"
#include "bpf/walk/pypy_codemap.h"
#include "bpf/walk/pypy_frame.h"

#define ENTRY_INTERPRETED 1
#define ENTRY_COMPILED 3

#define PYPY_THREADS_LONG 8192
#define PYPY_THREADS_SHORT 32

/* In a slot's frame_words: the function has been seen to run as machine code. */
#define PYPY_SEEN_COMPILED 1

enum pypy_phase {
	PHASE_THREAD,
	PHASE_ENTRY,
	PHASE_LOOKUP,
	PHASE_CALLEE,
	PHASE_TARGET,
	PHASE_COMPILED,
};

WALK_INLINE void pypy_push(struct walk *walk, __u64 at, __u32 offset)
{
	const struct pypy_walk *py = &walk->pypy;
	__u64 value = at << 32;

	if (py->how == HOW_INTERPRETED)
		walk_push(walk, PYPY_WORD_LINE, value | offset);
	else if (py->how == HOW_COMPILED)
		walk_push(walk, WORD_CODE, value | CODE_COMPILED | OFFSET_UNKNOWN);
	else
		walk_push(walk, WORD_CODE, value | CODE_INLINED | OFFSET_UNKNOWN);
}

/* Adds the function `id`, which runs as `how` says. */
WALK_ROUTINE(pypy_add_function)
{
	struct pypy_walk *py = &walk->pypy;
	bool has_frame = pypy_frame_matches(walk);
	__u32 offset = has_frame ? py->frame.offset : OFFSET_UNKNOWN;
	struct code_slot *slot;
	__u64 at;

	if (py->depth == FRAMES_MAX)
		return walk_truncate(walk, LOSS_TOO_DEEP);
	py->code = has_frame ? py->frame.code : 0;
	at = pypy_find_code(walk);
	if (walk->loss)
		return STEP_DONE;
	bounded(at);
	if (at < CODE_SLOTS) {
		slot = &walk->slots[at];
		slot->used = walk->serial;
		slot->bytecode = py->code;
		if (py->how == HOW_COMPILED)
			slot->frame_words = PYPY_SEEN_COMPILED;

		/* Just after machine code is left, the frame still says where that was entered. */
		if (!py->depth && slot->frame_words == PYPY_SEEN_COMPILED)
			offset = OFFSET_UNKNOWN;
	}
	pypy_push(walk, at, offset);
	py->depth++;
	if (has_frame)
		pypy_next_frame(walk);
	return STEP_AGAIN;
}

WALK_INLINE int pypy_add(struct walk *walk, __u64 id, enum pypy_how how)
{
	walk->pypy.id = id;
	walk->pypy.how = how;
	return pypy_add_function(walk);
}

/* Adds the innermost of the functions that the lookup found and that are still to be added. */
WALK_INLINE int pypy_compiled_step(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	__u32 index = --py->pending;
	__u64 id = py->lookup.ids[index % PYPY_INLINE_MAX];

	if (!index)
		py->phase = PHASE_ENTRY;

	/* The JIT also compiles loops of the runtime, such as those of regular expressions. */
	if (!id)
		return STEP_AGAIN;
	py->entered = py->called = index ? 0 : id;
	return pypy_add(walk, id, index ? HOW_INLINED : HOW_COMPILED);
}

/* A call may be missing here. */
WALK_INLINE int pypy_mark_gap(struct walk *walk)
{
	walk->pypy.frame.id = 0;
	walk_push(walk, WORD_TRUNCATED, LOSS_UNNAMED);
	return STEP_AGAIN;
}

/* A bridge may have lost track of its outermost function, which the interpreter's entry knows. */
WALK_INLINE void pypy_name_outermost(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	struct pypy_entry next;

	if (walk_read(walk, &next, sizeof(next), py->entry.next) && next.kind == ENTRY_INTERPRETED)
		py->lookup.ids[0] = next.value;
	py->lookup.step = LOOKUP_FAILED; /* so that no other entry shares the result */
}

/* Goes on as the lookup's last step says. */
WALK_INLINE int pypy_follow_lookup(struct walk *walk, enum lookup_step step)
{
	struct pypy_walk *py = &walk->pypy;

	py->lookup.step = step;
	py->pending = py->lookup.count;
	py->phase = PHASE_LOOKUP;
	if (step < LOOKUP_DONE)
		return STEP_AGAIN;
	if (py->call.from) {
		py->phase = PHASE_TARGET;
		return STEP_AGAIN;
	}
	if (step == LOOKUP_DONE) {
		py->phase = PHASE_CALLEE;
		if (py->lookup.ids[0] == PYPY_ID_UNKNOWN)
			pypy_name_outermost(walk);
		return STEP_AGAIN;
	}

	/* A leaf that is on its way out of machine code: its time goes to the next entry. */
	py->lookup.ids[0] = py->entries == 1 ? 0 : PYPY_ID_UNKNOWN;
	py->pending = 1;
	py->phase = PHASE_COMPILED;
	return STEP_AGAIN;
}

/* Sees to it that the function which machine code has called is shown, and only once. */
WALK_INLINE int pypy_callee_step(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	struct pypy_call *call = &py->call;
	__u64 innermost = py->pending > 1 ? py->lookup.ids[(py->pending - 1) % PYPY_INLINE_MAX] : 0;
	__u64 callee = py->called;

	py->phase = PHASE_COMPILED;
	if (call->kind == CALL_UNREAD)
		pypy_read_call(walk);

	/* Machine code has no entry at its very start and end, where it counts as its caller's. */
	if (call->kind == CALL_OTHER || (py->entries == 1 && !call->in_helper))
		return STEP_AGAIN;
	py->called = 0;
	if (callee) {
		if (callee != innermost || call->kind == CALL_NEW)
			return STEP_AGAIN;
		py->pending--;
		return call->kind == CALL_EITHER ? pypy_mark_gap(walk) : STEP_AGAIN;
	}

	/* Native frames are paired with interpreted ones by count, and this callee has none. */
	if (walk_option(walk, WALK_ENTRIES))
		return call->kind == CALL_CONTINUED && innermost ? STEP_AGAIN : pypy_mark_gap(walk);
	call->from = py->lookup.address;
	return pypy_follow_lookup(walk, pypy_lookup_begin(walk, call->target));
}

/* Adds the callee that is being interpreted, by the code that was called. Then goes back. */
WALK_INLINE int pypy_target_step(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	__u64 from = py->call.from;
	bool found = py->lookup.step == LOOKUP_DONE && (py->lookup.ids[0] || pypy_name_stub(walk));

	py->called = found && py->lookup.ids[0] ? py->lookup.ids[0] : PYPY_ID_UNKNOWN;
	py->call.from = 0;
	if (py->called == PYPY_ID_UNKNOWN)
		pypy_mark_gap(walk);
	else if (pypy_add(walk, py->called, HOW_INTERPRETED))
		return STEP_DONE;
	return pypy_follow_lookup(walk, pypy_lookup_begin(walk, from));
}

/*
 * An entry of machine code holds that code's stack pointer. Where the thread's own is the same the
 * code is running, and else it has made a call, whose return address lies just below.
 */
WALK_INLINE int pypy_enter_compiled(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	bool calls = py->entry.value != walk->sp;
	__u64 address = walk->pc;

	py->entered = 0;
	if (calls) {
		if (!walk_read_word(walk, &address, py->entry.value - 8))
			return pypy_follow_lookup(walk, LOOKUP_FAILED);
		address--;
	}
	if (py->lookup.step == LOOKUP_DONE && address == py->lookup.address)
		return pypy_follow_lookup(walk, LOOKUP_DONE);
	py->call.kind = calls ? CALL_UNREAD : CALL_OTHER;
	return pypy_follow_lookup(walk, pypy_lookup_begin(walk, address));
}

WALK_INLINE int pypy_entry_step(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	__u64 address = py->entry.next;
	bool same_call;

	if (walk_option(walk, WALK_ENTRIES) && py->compiled_at)
		walk_push(walk, WORD_ENTRY, py->compiled_at);
	if (!address)
		return py->depth ? STEP_DONE : walk_fail(walk, LOSS_NO_FRAMES);
	if (address == py->cycle_mark)
		return walk_fail(walk, LOSS_FRAME_CYCLE);
	walk_count_step(&py->entries, &py->cycle_mark, address);

	if (!walk_read(walk, &py->entry, sizeof(py->entry), address))
		return py->depth ? walk_truncate(walk, LOSS_CUT_UNREADABLE)
				 : walk_fail(walk, LOSS_UNREADABLE);
	py->compiled_at = py->entry.kind == ENTRY_COMPILED ? address : 0;
	if (py->compiled_at)
		return pypy_enter_compiled(walk);
	if (py->entry.kind != ENTRY_INTERPRETED || py->entry.value % PYPY_ID_STEP)
		return walk_fail(walk, LOSS_TORN);

	/* The interpreter began this call, and then went over to its machine code. */
	same_call = py->entered && py->entered == py->entry.value;
	py->entered = py->called = 0;
	return same_call ? STEP_AGAIN : pypy_add(walk, py->entry.value, HOW_INTERPRETED);
}

/* Starts on the stack of the thread whose state is in `object`. */
WALK_INLINE int pypy_enter_thread(struct walk *walk)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_walk *py = &walk->pypy;
	__u64 context = pypy_field(walk, __u64, layout->thread_context), holder;

	walk->thread.state = py->thread_at;
	walk->thread.misses = 0;
	walk->thread.sound = true;
	walk->sample.thread_id = walk->thread_pointer;
	if (layout->gil && walk_read_word(walk, &holder, walk->anchor + layout->gil) &&
	    holder == walk->thread_pointer)
		walk->sample.flags |= SAMPLE_HOLDS_GIL;

	py->phase = PHASE_ENTRY;
	py->entry.next = pypy_field(walk, __u64, layout->thread_stack);
	if (context && walk_read_word(walk, &py->frame.back, context + layout->context_frame))
		pypy_next_frame(walk);
	return STEP_AGAIN;
}

/* Tries the state at `thread_at`: first the one that the thread had last, then the list's. */
WALK_ROUTINE(pypy_thread_step)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_walk *py = &walk->pypy;
	bool readable = pypy_read_object(walk, py->thread_at, layout->thread_span);

	if (readable && pypy_field(walk, __s32, 0) == PYPY_THREAD_READY &&
	    pypy_field(walk, __u64, layout->thread_id) == walk->thread_pointer)
		return pypy_enter_thread(walk);
	if (walk->thread.state) {
		walk->thread.state = 0;
		py->thread_at = walk->anchor;
		return STEP_AGAIN;
	}
	/* The list cannot be followed while the library is being loaded. */
	if (!readable)
		return walk_fail(walk, walk->thread.sound ? LOSS_UNREADABLE : LOSS_NO_FRAMES);
	py->thread_at = pypy_field(walk, __u64, __builtin_offsetof(struct pypy_thread, next));
	return py->thread_at != walk->anchor && --py->budget ? STEP_AGAIN
							     : walk_fail(walk, LOSS_NO_FRAMES);
}

WALK_ROUTINE(pypy_step)
{
	switch (walk->pypy.phase) {
	case PHASE_THREAD:
		return pypy_thread_step(walk);
	case PHASE_ENTRY:
		return pypy_entry_step(walk);
	case PHASE_LOOKUP:
		return pypy_follow_lookup(walk, pypy_lookup_step(walk));
	case PHASE_CALLEE:
		return pypy_callee_step(walk);
	case PHASE_TARGET:
		return pypy_target_step(walk);
	}
	return pypy_compiled_step(walk);
}

WALK_LOOP(pypy_steps, pypy_step, 8 * FRAMES_MAX)

WALK_INLINE bool pypy_runs_in(const struct walk *walk, const struct pypy_range *range)
{
	return walk->pc - (walk->anchor + range->start) < range->size;
}

WALK_ROUTINE(pypy_walk)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_walk *py = &walk->pypy;

	py->budget = walk_may_search_far(walk) ? PYPY_THREADS_LONG : PYPY_THREADS_SHORT;
	py->phase = PHASE_THREAD;
	py->thread_at = walk->thread.state ?: walk->anchor;
	py->entries = py->depth = py->lookup.block.size = 0;
	py->lookup.step = LOOKUP_FAILED;
	py->cycle_mark = py->entered = py->called = py->compiled_at = 0;
	py->frame.id = py->call.from = 0;
	walk->sample.flags |= SAMPLE_JIT_ENTRIES;
	if (pypy_runs_in(walk, &layout->collector))
		walk_push(walk, WORD_COLLECTOR, 0);
	else if (pypy_runs_in(walk, &layout->compiler))
		walk_push(walk, WORD_COMPILER, 0);
	if (!pypy_steps(walk))
		walk_truncate(walk, LOSS_TOO_DEEP);
	if (!py->depth)
		walk->sample.length = 0;
	return STEP_DONE;
}
