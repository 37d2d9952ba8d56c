/*
 * Walks the frames of a CPython thread.
 *
 * From 3.11 a thread's frames lie end to end in the chunks of its data stack, and a chunk is taken
 * in one read. Generators, the frames that mark a call from C, and all frames of older versions
 * lie elsewhere and may cost a read each.
 */
#pragma once

#include "bpf/walk/asyncio_running.h"
#include "bpf/walk/cpython_code.h"
#include "bpf/walk/cpython_frame.h"
#include "bpf/walk/cpython_gc.h"
#include "bpf/walk/cpython_run.h"
#include "bpf/walk/cpython_thread.h"
#include "bpf/walk/request_frames.h"

#define CHUNK_HEADER 24
#define FIRST_FRAME (CHUNK_HEADER + 8)	      /* the first chunk leaves a word free */
#define EXECUTOR_TYPE_NAME 0x636578655f706f75 /* "uop_exec" */

/* Reads the chunk that `frame` is in, from its start up to that frame: the callers lie below. */
WALK_INLINE void cpython_read_chunk(struct walk *walk)
{
	struct cpython_walk *py = &walk->cpython;
	__u64 size = py->frame + walk->layout.cpython.frame_span - py->chunk;

	py->window = py->chunk;
	py->window_size = py->chunk = 0;
	if (walk_read_span(walk, py->frames, size, CHUNK_SIZE, py->window)) {
		py->window_size = py->frame - py->window + 1;
		py->chunk = frame_field(__u64, py->frames, 0);
	}
}

WALK_INLINE const __u8 *cpython_read_frame(struct walk *walk)
{
	struct cpython_walk *py = &walk->cpython;
	__u8 *spare = py->frames + CHUNK_SIZE;

	if (py->chunk && py->frame - py->chunk < CHUNK_SIZE)
		cpython_read_chunk(walk);
	if (py->frame - py->window < py->window_size)
		return py->frames + (py->frame - py->window) % CHUNK_SIZE;
	if (walk_read_span(walk, spare, walk->layout.cpython.frame_span, CPYTHON_FRAME_MAX,
			   py->frame))
		return spare;
	return 0;
}

/* The offset of the frame's instruction in bytes; negative before the first. */
WALK_INLINE __s64 cpython_offset(const struct cpython_layout *layout, const __u8 *frame,
				 const struct code_slot *slot)
{
	if (layout->frame_index_unit)
		return (__s64)frame_field(__s32, frame, layout->frame_instruction) *
		       layout->frame_index_unit;
	return frame_field(__u64, frame, layout->frame_instruction) - slot->bytecode;
}

/*
 * The compiler is free to publish a frame before it has linked it, so the leaf may point at
 * whatever called the last frame in its place. Its true caller ends just where it begins.
 */
WALK_INLINE bool cpython_leaf_is_linked(const struct cpython_walk *py, const struct code_slot *slot)
{
	return !slot->frame_words || py->frame + 8 * slot->frame_words == py->leaf;
}

WALK_INLINE int cpython_take_frame(struct walk *walk, const __u8 *frame, bool on_data_stack)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	__u64 key = cpython_code_key(layout, frame);
	struct code_slot *slot;
	__s64 offset = OFFSET_UNKNOWN;
	__u64 at, leased = 0;
	__u32 line;

	if (py->depth++ == FRAMES_MAX)
		return walk_truncate(walk, LOSS_TOO_DEEP);
	if (!key)
		return walk_fail(walk, LOSS_TORN);

	request_note_thread_frame(walk, key, py->frame);
	py->outermost = !frame_field(__u64, frame, layout->frame_previous);
	at = request_skips_name(walk) ? CODE_UNKNOWN : cpython_find_code(walk, key);
	if (walk->loss)
		return STEP_DONE;
	bounded(at);
	if (at < CODE_SLOTS) {
		slot = &walk->slots[at];
		slot->used = walk->serial;
		leased = py->checked ? 0 : py->leased;
		offset = cpython_offset(layout, frame, slot);
		if (offset < -2 || offset >= BYTECODE_MAX)
			return walk_fail(walk, LOSS_TORN);
		if (py->check_leaf && on_data_stack && !cpython_leaf_is_linked(py, slot))
			return walk_fail(walk, LOSS_TORN);
	}
	if (on_data_stack)
		py->lowest_started = offset > FIRST_INSTRUCTIONS;
	line = cpython_own_line(walk, frame, offset);
	py->translated = !!line;
	if (line)
		offset = line;
	if (py->compiled)
		walk_push(walk, WORD_COMPILED, !py->steps);
	walk_push(walk, WORD_CODE, leased | at << 32 | (offset < 0 ? OFFSET_NOT_STARTED : offset));
	if (walk_option(walk, WALK_ADDRESSES))
		walk_push(walk, WORD_ADDRESS, py->frame);
	return STEP_AGAIN;
}

/* 3.11 has no frames for calls from C, but a flag, and a _PyCFrame on the C stack for each. */
WALK_INLINE void cpython_mark_entry(struct walk *walk)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;

	if (!layout->frame_is_entry) {
		walk_push(walk, WORD_ENTRY, py->frame);
		return;
	}
	walk_push(walk, WORD_ENTRY, py->cframe);
	walk_read_word(walk, &py->cframe, py->cframe + layout->cframe_previous);
}

/* Says where a frame belongs among the native ones. */
WALK_INLINE void cpython_mark_caller(struct walk *walk, const __u8 *frame, __u32 owner)
{
	struct cpython_walk *py = &walk->cpython;

	if (py->may_join && !py->translated && cpython_is_thrown_through(walk, frame, owner)) {
		walk_push(walk, WORD_JOINED, 0);
		return;
	}
	py->may_join = py->at_entry || !walk->layout.cpython.frame_owner;
	if (py->at_entry)
		cpython_mark_entry(walk);
}

/* The newest entry frame is published before its executor is written, so that may be anything. */
WALK_INLINE bool cpython_is_executor(struct walk *walk, __u64 object)
{
	__u64 *word = &walk->cpython.word;

	if (!object || walk->cpython.depth > 1)
		return object;
	return walk_read_word(walk, word, object + walk->layout.cpython.object_type) &&
	       cpython_type_name(walk, *word) == EXECUTOR_TYPE_NAME;
}

WALK_ROUTINE(cpython_step)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	const __u8 *frame = cpython_read_frame(walk);
	__u64 caller;
	__u32 owner;

	if (!frame)
		return py->depth > 1 ? walk_truncate(walk, LOSS_CUT_UNREADABLE)
				     : walk_fail(walk, LOSS_UNREADABLE);

	if (py->frame == py->collecting)
		walk_push(walk, WORD_COLLECTOR, 0);
	owner = layout->frame_owner ? frame_field(__u8, frame, layout->frame_owner) : OWNER_THREAD;
	if (owner < layout->owner_entry) {
		if (cpython_take_frame(walk, frame, owner == OWNER_THREAD))
			return STEP_DONE;
		if (owner == OWNER_THREAD)
			py->lowest = py->frame;
		py->at_entry = layout->frame_is_entry && !py->translated &&
			       frame_field(__u8, frame, layout->frame_is_entry);
	} else {
		py->at_entry = true;
	}
	if (walk_option(walk, WALK_TASKS))
		asyncio_note_frame(walk, owner);
	py->compiled = owner == layout->owner_entry && layout->frame_executor &&
		       cpython_is_executor(walk, frame_field(__u64, frame, layout->frame_executor) &
							 ~STACK_REFERENCE_TAGS);
	if (walk_option(walk, WALK_ENTRIES))
		cpython_mark_caller(walk, frame, owner);
	py->check_leaf = !py->steps && owner == OWNER_THREAD && !py->at_entry &&
			 py->leaf != py->window + CHUNK_HEADER;

	walk_count_step(&py->steps, &py->cycle_mark, py->frame);
	py->frame = caller = frame_field(__u64, frame, layout->frame_previous);
	cpython_try_run(walk, owner);

	/* A run goes down the data stack, and may have passed the mark on its way. */
	if (py->cycle_mark - py->frame <= (layout->frame_owner ? caller - py->frame : 0))
		return walk_fail(walk, LOSS_FRAME_CYCLE);
	return py->frame && py->frame != py->base ? STEP_AGAIN : STEP_DONE;
}

WALK_LOOP(cpython_steps, cpython_step, 3 * FRAMES_MAX)

WALK_INLINE void cpython_read_interpreter(struct walk *walk)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	__u64 value;

	py->interpreter = thread_field(walk, __u64, layout->thread_interpreter);
	if (py->interpreter != walk->thread.main_interpreter &&
	    walk_read_word(walk, &value, py->interpreter + layout->interpreter_id)) {
		walk->sample.interpreter = value;
		if (!value)
			walk->thread.main_interpreter = py->interpreter;
	}

	/* 3.13's count stays at 0 once it has wrapped around. */
	if (!layout->interpreter_code_generation ||
	    !walk_read(walk, &py->generation, sizeof(py->generation),
		       py->interpreter + layout->interpreter_code_generation))
		py->generation = 0;
	if (py->generation)
		py->generation = cpython_stamp_of(walk, py->generation);
	py->leased = 0;
	if (lease_may_apply(walk)) {
		py->leased = CODE_LEASED;
		py->generation = cpython_stamp_of(walk, lease_term(walk) | 1ULL << 40);
	}
}

/* Forgets the last stack, and aims at the data stack of the thread state in `thread`. */
WALK_INLINE void cpython_begin_frames(struct walk *walk)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;

	if (walk_option(walk, WALK_TASKS))
		asyncio_forget_frames(walk);
	py->leaf = py->frame;
	py->steps = py->depth = py->runpy_depth = 0;
	py->at_entry = py->check_leaf = py->data_stack_used = py->may_join = py->translated = false;
	py->translated_type = 0;
	py->window_size = py->chunk = py->lowest = py->base = py->last_key = py->last_file = 0;
	py->compiled =
		layout->thread_executor && thread_field(walk, __u64, layout->thread_executor);
	if (layout->thread_base_frame)
		py->base = thread_field(walk, __u64, layout->thread_base_frame);
	if (layout->thread_chunk) {
		py->chunk = thread_field(walk, __u64, layout->thread_chunk);
		py->top = thread_field(walk, __u64, layout->thread_chunk + 8);
		py->data_stack_used = py->top > py->chunk + FIRST_FRAME;
	}
}

/*
 * A whole stack starts with a call from C, and goes down to the bottom of the data stack. But an
 * outermost function that has returned still lies there while its variables are finalized. A frame
 * is linked before it starts to run, so one that runs above such a gap has no caller.
 */
WALK_INLINE bool cpython_reached_root(const struct walk *walk)
{
	const struct cpython_walk *py = &walk->cpython;

	if (!walk->layout.cpython.frame_owner)
		return true;
	if (!py->at_entry && !py->translated)
		return false;
	if (py->lowest - py->window < py->window_size)
		return py->lowest == py->window + FIRST_FRAME || py->lowest_started;
	return py->lowest || !py->data_stack_used;
}

/* Returns why the stack was cut short or failed, if it did. */
WALK_INLINE enum loss cpython_walk_frames(struct walk *walk)
{
	struct cpython_walk *py = &walk->cpython;
	__u64 last;

	/* A frame above the top has been popped, and its code may be gone. */
	if (py->chunk && py->frame - py->chunk < CHUNK_SIZE && py->frame >= py->top &&
	    py->top - py->chunk < CHUNK_SIZE)
		walk_fail(walk, LOSS_TORN);
	else if (!cpython_steps(walk))
		walk_truncate(walk, LOSS_TOO_DEEP);
	if (walk->loss)
		return walk->loss;

	last = walk->sample.words[(walk->sample.length - 1) % WORDS_MAX];
	if (walk->sample.length && WORD_TAG(last) == WORD_TRUNCATED)
		return WORD_VALUE(last);
	if (!py->depth)
		walk_fail(walk, LOSS_NO_FRAMES);
	else if (!cpython_reached_root(walk))
		walk_fail(walk, LOSS_TORN);
	return walk->loss;
}

/* How many more states of this thread have frames, up to 2. If 1, it is left in `thread`. */
WALK_INLINE int cpython_find_outer(struct walk *walk)
{
	struct cpython_walk *py = &walk->cpython;
	__u64 outer;

	walk->thread.misses = 0;
	if (!cpython_search_threads(walk))
		return walk->loss == LOSS_NO_FRAMES ? 0 : 2;
	outer = py->candidate;
	py->candidate = 0;
	if (!cpython_search(walk) || walk->loss != LOSS_NO_FRAMES)
		return 2;
	walk->loss = LOSS_NONE;
	return cpython_is_running(walk, outer) ? 1 : 2;
}

/* Nothing says in which order several outer interpreters were entered, so those are left out. */
WALK_ROUTINE(cpython_walk_outer)
{
	struct cpython_walk *py = &walk->cpython;
	__u32 length = walk->sample.length, interpreter = walk->sample.interpreter;
	__u64 state = walk->thread.state;
	int outer;

	py->inner_state = state;
	outer = cpython_find_outer(walk);
	if (outer == 1) {
		walk->sample.interpreter = 0;
		cpython_read_interpreter(walk);
		cpython_begin_frames(walk);
		py->collecting = 0;
		cpython_walk_frames(walk);
	}
	if (outer == 2 || (outer && walk->loss)) {
		walk->sample.length = length;
		walk_truncate(walk, outer == 2 ? LOSS_TOO_DEEP : LOSS_CUT_UNREADABLE);
	}
	walk->loss = LOSS_NONE;
	walk->sample.interpreter = interpreter;
	walk->thread.state = state;
	walk->thread.misses = 0;
	py->inner_state = 0;
	return 0;
}

WALK_INLINE void cpython_walk(struct walk *walk)
{
	enum loss flaw;
	bool damaged;

	if (!cpython_find_thread(walk))
		return;
	cpython_read_interpreter(walk);
	cpython_begin_frames(walk);
	cpython_find_collecting(walk);
	flaw = cpython_walk_frames(walk);

	/* A link that is still to be written can lead anywhere. Real damage is there the next time.
	 */
	damaged =
		flaw == LOSS_FRAME_CYCLE || flaw == LOSS_UNREADABLE || flaw == LOSS_CUT_UNREADABLE;
	if (damaged && walk->thread.sound)
		walk_fail(walk, LOSS_TORN);
	walk->thread.sound = !damaged;
	cpython_introduce(walk);
	if (walk_option(walk, WALK_OUTER) && walk->sample.interpreter && !flaw)
		cpython_walk_outer(walk);

	/* Frames of suspended tasks are proved one by one. */
	if (walk->cpython.leased)
		walk->cpython.leased = walk->cpython.generation = walk->cpython.last_key = 0;
}
