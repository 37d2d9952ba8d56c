/*
 * Adds to a sample the tasks that run on its stack and those that wait for them, in the words
 * that abi/asyncio.h describes. An event loop's tasks only change on its own thread, which stands
 * still while it is sampled, so the whole chain is of one instant.
 */
#pragma once

#include "bpf/walk/asyncio_running.h"
#include "bpf/walk/asyncio_waiter.h"
#include "bpf/walk/request_frames.h"

#define REFERENCE_TAGS 3ULL
#define RESUME_AFTER_AWAIT 2 /* the least argument of the RESUME that follows a delegation */

/* Room for a task's every word, and for a note after them. */
#define TASK_WORDS_MAX (TASK_NAME_WORDS + TASK_FRAMES_MAX + 8)

#define generator_field(walk, type, offset)                                                        \
	object_field(walk, type, (walk)->layout.asyncio.generator_frame + (offset))

/* Adds the name at `name`. From 3.12, one that nobody gave is an int, and gets no words. */
WALK_ROUTINE(asyncio_push_name)
{
	struct asyncio_walk *async = &walk->asyncio;
	struct raw_code_part part = { .object = async->name };
	__u64 data = cpython_locate_str(walk, &part), size;

	async->type = header_field(walk, __u64, walk->layout.asyncio.object_type);
	if (!data || asyncio_classify_type(walk) != ASYNC_STR)
		return 0;
	size = part.size < TASK_NAME_BYTES ? part.size : TASK_NAME_BYTES;
	__builtin_memset(async->text, 0, TASK_NAME_BYTES + 4);
	if (!walk_read_span(walk, async->text, size, TASK_NAME_BYTES, data))
		return 0;
	walk_push(walk, WORD_TASK_NAME, TASK_NAME_HEADER(part.size, part.width));
	for (unsigned int at = 0; at < TASK_NAME_BYTES && at < size; at += 7)
		walk_push(walk, WORD_TASK_NAME, walk_field(__u64, async->text, at, 256));
	return 0;
}

/* What the generator that is open has handed control to, or 0. */
WALK_INLINE __u64 asyncio_find_awaited(struct walk *walk, int kind)
{
	const struct asyncio_layout *layout = &walk->layout.asyncio;
	__u64 top = generator_field(walk, __u64, layout->frame_stack_pointer), word = 0;

	if (object_field(walk, __u8, layout->generator_state) != layout->state_awaiting)
		return 0;

	/* Up to 3.12, a plain `yield` leaves it in the same state. */
	if (kind == ASYNC_GENERATOR &&
	    layout->state_awaiting == (__u8)(layout->state_created + 1)) {
		asyncio_read(walk, &word, 1,
			     generator_field(walk, __u64, walk->layout.cpython.frame_instruction) +
				     3);
		if (word < RESUME_AFTER_AWAIT)
			return 0;
	}
	if (layout->frame_stack_depth)
		top = walk->asyncio.address + layout->generator_frame + layout->frame_locals +
		      8ULL * generator_field(walk, __u32, layout->frame_stack_depth);
	return asyncio_read_word(walk, &word, top - layout->awaited_below) ? word & ~REFERENCE_TAGS
									   : 0;
}

/* Adds the frame of `awaited`, if it has one, and moves on to what that awaits. */
WALK_ROUTINE(asyncio_frame_step)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct asyncio_walk *async = &walk->asyncio;
	int kind = asyncio_open(walk, async->awaited);
	__u64 key, at, offset = OFFSET_NOT_STARTED;

	if (kind == ASYNC_WRAPPER) {
		async->awaited = object_word(walk, walk->layout.asyncio.object_body);
		return STEP_AGAIN;
	}
	if (!asyncio_has_frame(kind))
		return STEP_DONE;

	key = generator_field(walk, __u64, layout->frame_code) & ~REFERENCE_TAGS;
	if (!key)
		return STEP_DONE;
	if (layout->frame_tlbc_index)
		key |= (__u64)generator_field(walk, __u16, layout->frame_tlbc_index) << TLBC_SHIFT;
	request_note_frame(walk, key, async->address + walk->layout.asyncio.generator_frame);
	at = cpython_find_code(walk, key);
	bounded(at);
	if (at < CODE_SLOTS) {
		walk->slots[at].used = walk->serial;
		offset = generator_field(walk, __u64, layout->frame_instruction) -
			 walk->slots[at].bytecode;
	}
	walk_push(walk, WORD_TASK_FRAME,
		  at << 32 | (offset < OFFSET_NOT_STARTED ? offset : OFFSET_NOT_STARTED));
	async->awaited = asyncio_find_awaited(walk, kind);
	return async->awaited && !walk->loss ? STEP_AGAIN : STEP_DONE;
}

/* Adds the frames of a suspended coroutine, and of all that it awaits. */
WALK_INLINE void asyncio_push_frames(struct walk *walk, __u64 coroutine)
{
	walk->asyncio.awaited = coroutine;
	walk->asyncio.unreadable = false;
	for (int steps = 0; steps < TASK_FRAMES_MAX; steps++) {
		if (!asyncio_frame_step(walk))
			continue;
		if (walk->asyncio.unreadable)
			walk_push(walk, WORD_TASK_FRAME, TASK_FRAMES_UNREADABLE);
		return;
	}
	walk_push(walk, WORD_TASK_FRAME, TASK_FRAMES_CUT);
}

/* Adds the task that is open to the chain. False if it is there already, or there is no room. */
WALK_ROUTINE(asyncio_join_chain)
{
	struct asyncio_walk *async = &walk->asyncio;

	if (async->chain_length >= TASK_CHAIN_MAX ||
	    walk->sample.length > WORDS_MAX - TASK_WORDS_MAX)
		return false;
	for (unsigned int at = 0; at < TASK_CHAIN_MAX && at < async->chain_length; at++) {
		if (async->chain[at] == async->address)
			return false;
	}
	async->chain[async->chain_length++ % TASK_CHAIN_MAX] = async->address;
	return true;
}

/* Adds the header of the task that is open, which it leaves so. */
WALK_INLINE bool asyncio_push_task(struct walk *walk, __u64 frame)
{
	if (!asyncio_join_chain(walk)) {
		walk_push(walk, WORD_TASK_NOTE, TASK_NOTE_CUT);
		return false;
	}
	walk_push(walk, WORD_TASK, frame);
	walk->asyncio.name = object_word(walk, walk->asyncio.layout.task_name);
	asyncio_push_name(walk);
	return true;
}

/* Adds a waiter of the last task in the chain. */
WALK_ROUTINE(asyncio_chain_step)
{
	struct asyncio_walk *async = &walk->asyncio;

	async->unreadable = false;
	if ((!async->last_is_open &&
	     !asyncio_open(walk, async->chain[(async->chain_length - 1) % TASK_CHAIN_MAX])) ||
	    !asyncio_open_waiter(walk)) {
		if (async->unreadable)
			walk_push(walk, WORD_TASK_NOTE, TASK_NOTE_UNREADABLE);
		return STEP_DONE;
	}
	if (!asyncio_push_task(walk, 0))
		return STEP_DONE;

	/* From 3.14 a root is known by one word, and need not be opened again. */
	async->at = async->layout.future_awaited_by &&
		    !object_word(walk, async->layout.future_awaited_by);
	async->last_is_open = false;
	asyncio_push_frames(walk, object_word(walk, async->layout.task_coroutine));
	return async->at || walk->loss ? STEP_DONE : STEP_AGAIN;
}

/* Adds the task, if any, of the root frame at index `at`. */
WALK_ROUTINE(asyncio_root_step)
{
	struct asyncio_walk *async = &walk->asyncio;

	async->last_is_open = asyncio_open_runner(walk);
	if (async->last_is_open &&
	    !asyncio_push_task(walk, async->roots[async->at % ROOTS_MAX].frame))
		return STEP_DONE;
	async->at++;
	return STEP_AGAIN;
}

/* User space says so where a process's _asyncio differs from that of its release. */
WALK_INLINE const struct task_layout *asyncio_task_layout_of(struct walk *walk)
{
#ifdef __bpf__
	const struct task_layout *own = bpf_map_lookup_elem(&task_layouts, &walk->sample.pid);

	if (own)
		return own;
#endif
	return &walk->layout.asyncio.task;
}

/* To follow cpython_walk(). */
WALK_ROUTINE(asyncio_walk)
{
	struct asyncio_walk *async = &walk->asyncio;

	if (walk->loss || !async->root_count || !walk->layout.asyncio.object_span)
		return 0;
	async->layout = *asyncio_task_layout_of(walk);
	async->running = async->at = async->chain_length = async->unfamiliar = 0;
	if (async->layout.thread_task)
		walk_read_word(walk, &async->running,
			       walk->thread.state + async->layout.thread_task);

	for (int steps = 0; steps < ROOTS_MAX && async->at < async->root_count; steps++) {
		if (asyncio_root_step(walk))
			return 0;
	}
	for (int steps = 0; steps < TASK_CHAIN_MAX && async->chain_length; steps++) {
		if (asyncio_chain_step(walk))
			return 0;
	}
	if (async->unfamiliar)
		walk_push(walk, WORD_TASK_NOTE, TASK_NOTE_UNFAMILIAR);
	return 0;
}
