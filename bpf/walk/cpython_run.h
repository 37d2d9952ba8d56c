/* Takes many familiar frames of a CPython thread in one tight loop, between the walker's steps. */
#pragma once

#include "bpf/walk/cpython_code.h"
#include "bpf/walk/cpython_frame.h"
#include "bpf/walk/request_frames.h"

#define OWNER_THREAD 0
#define STACK_REFERENCE_TAGS 3ULL
#define BYTECODE_MAX (1 << 28)
#define RUN_MAX 32
#define RUNS_MAX 8
#define DENSE_PAGE_FRAMES 4

WALK_INLINE __u64 cpython_code_key(const struct cpython_layout *layout, const __u8 *frame)
{
	__u64 key = frame_field(__u64, frame, layout->frame_code) & ~STACK_REFERENCE_TAGS;

	if (layout->frame_tlbc_index)
		key |= (__u64)frame_field(__u16, frame, layout->frame_tlbc_index) << TLBC_SHIFT;
	return key;
}

WALK_INLINE bool cpython_notes_frames(const struct walk *walk)
{
	return walk_option(walk, WALK_ENTRIES | WALK_TASKS) && walk->layout.cpython.frame_is_entry;
}

/* Notes of a frame all that a step would. False if only a step can. */
WALK_INLINE bool cpython_note_in_run(struct walk *walk, const __u8 *frame, __u64 key)
{
	__u32 flag = walk->layout.cpython.frame_is_entry;
	bool at_entry = flag && frame_field(__u8, frame, flag);

	if (request_is_entry(walk, key) || (walk_option(walk, WALK_ENTRIES) && at_entry))
		return false;
	if (walk_option(walk, WALK_TASKS))
		walk->asyncio.entries += at_entry;
	return true;
}

/*
 * Takes a run of the commonest frames, with none of the work of a step: those that lie in the
 * window, above their caller, and whose code is known. Anything else ends the run, and is left to a
 * step. It is `plain` if one stamp proves them all, no thread has bytecode of its own, and no frame
 * has to be noted, but for the entries of `requests`. Returns whether it ended only for its length.
 */
WALK_INLINE bool cpython_take_run(struct walk *walk, const bool plain, const bool requests)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	const __u64 window = py->window, proof = slot_proof(walk, py->generation);
	const __u8 *callers = py->frames + layout->frame_previous % CPYTHON_FRAME_MAX;
	const __u8 *codes = py->frames + layout->frame_code % CPYTHON_FRAME_MAX;
	const __u8 *instructions = py->frames + layout->frame_instruction % CPYTHON_FRAME_MAX;
	const __u8 *owners = py->frames + layout->frame_owner % CPYTHON_FRAME_MAX;
	__u64 at = (py->frame - window) % CHUNK_SIZE, length = walk->sample.length, taken = 0;
	__u64 tag = WORD(WORD_CODE, 0) | py->leased, *words;

	bounded(length);
	if (length > WORDS_MAX - RUN_MAX || py->depth > FRAMES_MAX - RUN_MAX)
		return false;
	words = walk->sample.words + length;
	bounded(words);
	bounded(tag);
	WALK_ROLLED while (taken < RUN_MAX)
	{
		const __u8 *frame = py->frames + at;
		__u64 key = plain ? walk_field(__u64, codes, at, CHUNK_SIZE) & ~STACK_REFERENCE_TAGS
				  : cpython_code_key(layout, frame);
		__u64 caller = walk_field(__u64, callers, at, CHUNK_SIZE) - window;
		__u64 index = slot_home(walk, key), offset;
		struct code_slot *slot = &walk->slots[index];

		if (caller >= at || owners[at] != OWNER_THREAD)
			break;
		/* These barriers keep clang from doubling the instructions of the loop. */
		bounded(slot);
		if (slot->key != key) {
			index++;
			if ((++slot)->key != key)
				break;
		}
		if (plain ? slot->proof != proof
			  : !cpython_is_proved(walk, slot, key, cpython_stamp(walk, key)))
			break;
		offset = walk_field(__u64, instructions, at, CHUNK_SIZE) - slot->bytecode;
		if (offset >= BYTECODE_MAX || (requests && request_is_entry(walk, key)) ||
		    !(plain || cpython_note_in_run(walk, frame, key)))
			break;
		slot->used = walk->serial;
		words[taken] = tag | index << 32 | offset;
		bounded(caller);
		at = caller % CHUNK_SIZE;
		taken++;
		bounded(taken);
	}
	walk->sample.length += taken;
	py->depth += taken;
	py->may_join &= !taken;
	py->frame = window + at;
	return taken == RUN_MAX;
}

WALK_ROUTINE(cpython_take_plain_run)
{
	return cpython_take_run(walk, true, false);
}

WALK_ROUTINE(cpython_take_request_run)
{
	return cpython_take_run(walk, true, true);
}

WALK_ROUTINE(cpython_take_other_run)
{
	return cpython_take_run(walk, false, false);
}

/* The run of a walk that wants no names. It adds nothing to the sample. */
WALK_ROUTINE(cpython_skip_run)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;

	WALK_ROLLED for (int taken = 0; taken < RUN_MAX; taken++)
	{
		const __u8 *frame = py->frames + (py->frame - py->window) % CHUNK_SIZE;
		__u64 caller = frame_field(__u64, frame, layout->frame_previous);

		if (caller - py->window >= py->frame - py->window ||
		    frame_field(__u8, frame, layout->frame_owner) != OWNER_THREAD ||
		    !cpython_note_in_run(walk, frame, cpython_code_key(layout, frame)))
			break;
		py->frame = caller;
		py->depth++;
	}
	return 0;
}

/*
 * Brings the frame object that comes next into the window. Those of a chain of
 * calls are often allocated side by side, so the second in one page has the whole page read, and
 * so has the first after a page that held several.
 */
WALK_ROUTINE(cpython_read_object)
{
	struct cpython_walk *py = &walk->cpython;
	__u64 span = walk->layout.cpython.frame_span, size = span;
	bool dense =
		py->window_size > 1 && walk->sample.length - py->window_length >= DENSE_PAGE_FRAMES;
	bool whole_page = dense || (py->frame ^ py->window) < OBJECT_PAGE;

	py->window = py->frame;
	py->window_length = walk->sample.length;
	if (whole_page) {
		py->window -= py->frame % OBJECT_PAGE;
		size += py->frame % OBJECT_PAGE;
		size = size > OBJECT_PAGE ? size : OBJECT_PAGE;
	}
	py->window_size = walk_read_span(walk, py->frames, size, 2 * OBJECT_PAGE, py->window)
				  ? size - span + 1
				  : 0;
	return py->window_size != 0;
}

/* A run before 3.11, where each frame is an object. The one that ends it stays in the window. */
WALK_ROUTINE(cpython_take_objects)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	__u64 length = walk->sample.length;

	bounded(length);
	if (length > WORDS_MAX - RUN_MAX)
		return 0;
	WALK_ROLLED for (__u64 *word = walk->sample.words + length, *end = word + RUN_MAX;
			 word < end; word++)
	{
		__u64 key, index, offset, caller;
		struct code_slot *slot;
		const __u8 *frame;

		if (py->frame - py->window >= py->window_size && !cpython_read_object(walk))
			break;
		frame = py->frames + (py->frame - py->window) % OBJECT_PAGE;
		caller = frame_field(__u64, frame, layout->frame_previous);
		key = frame_field(__u64, frame, layout->frame_code);
		offset = (__u64)frame_field(__u32, frame, layout->frame_instruction) *
			 layout->frame_index_unit;
		index = slot_guess(walk, key);
		slot = &walk->slots[index];
		if (!caller || offset >= BYTECODE_MAX || request_is_entry(walk, key) ||
		    !cpython_is_proved(walk, slot, key, py->generation))
			break;
		slot->used = walk->serial;
		*word = WORD(WORD_CODE, 0) | py->leased | index << 32 | offset;
		walk->sample.length++;
		py->frame = caller;
	}
	py->depth += walk->sample.length - length;
	return 0;
}

WALK_INLINE void cpython_take_plain_runs(struct walk *walk)
{
	WALK_ROLLED for (int runs = 0; runs < RUNS_MAX; runs++)
	{
		if (walk_option(walk, WALK_REQUESTS) ? !cpython_take_request_run(walk)
						     : !cpython_take_plain_run(walk))
			break;
	}
}

/* A run only adds words, so it must follow a frame after which there is nothing else to note. */
WALK_INLINE void cpython_try_run(struct walk *walk, __u32 owner)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	const struct cpython_walk *py = &walk->cpython;

	if (owner != OWNER_THREAD || py->check_leaf || py->collecting ||
	    py->depth > FRAMES_MAX - RUN_MAX || walk_option(walk, WALK_ADDRESSES))
		return;
	if (!layout->frame_owner) {
		if (py->generation && py->frame && !walk_option(walk, WALK_ENTRIES))
			cpython_take_objects(walk);
	} else if (py->frame - py->window < py->window_size) {
		if (request_skips_name(walk))
			cpython_skip_run(walk);
		else if (py->generation && !layout->frame_tlbc_index && !cpython_notes_frames(walk))
			cpython_take_plain_runs(walk);
		else if (py->generation || layout->code_version)
			cpython_take_other_run(walk);
	}
}
