/*
 * Finds the task that runs a coroutine on the stack.
 *
 * From 3.14 the thread state names the innermost. For older versions, and for the task that an
 * eager one has interrupted, there is the C stack: whoever resumes a coroutine needs its task
 * again afterwards, so the pointer is saved just above the eval loop's frame, under any event
 * loop. No guess is trusted: a word counts only if it is a Task and this is its coroutine.
 */
#pragma once

#include "bpf/walk/asyncio_object.h"

#define OWNER_GENERATOR 1
#define NULL_PAGES 0x10000
#define USER_ADDRESS_BITS 48
#define NEAR_STACK 0x10000
#define ENTRIES_MAX 256

WALK_INLINE void asyncio_forget_frames(struct walk *walk)
{
	struct asyncio_walk *async = &walk->asyncio;

	async->root_count = async->entries = async->after_generator = async->root_open = 0;
}

/* When they are full, the last place goes to whichever is outermost. */
WALK_INLINE void asyncio_add_root(struct asyncio_walk *async, __u64 frame, __u64 entry)
{
	if (async->root_count < ROOTS_MAX)
		async->root_count++;
	async->roots[(async->root_count - 1) % ROOTS_MAX] = (struct root_frame){ frame, entry, 0 };
}

/* Called for each of the thread's frames, after it was added to the sample. */
WALK_INLINE void asyncio_note_frame(struct walk *walk, __u32 owner)
{
	struct asyncio_walk *async = &walk->asyncio;
	struct cpython_walk *py = &walk->cpython;
	bool generator = owner == OWNER_GENERATOR;

	if (walk->layout.cpython.frame_is_entry) {
		/* In 3.11 every await goes through C, and there are no eager tasks. */
		if (generator) {
			async->root_count -= async->after_generator;
			asyncio_add_root(async, py->frame, async->entries);
		}
		async->entries += py->at_entry;
	} else if (py->at_entry) {
		if (async->after_generator)
			asyncio_add_root(async, async->coroutine, py->frame);
		async->root_open = async->after_generator;
	} else {
		if (async->root_open)
			async->roots[(async->root_count - 1) % ROOTS_MAX].nested = generator;
		async->root_open = false;
		async->coroutine = py->frame;
	}
	async->after_generator = generator;
	if (generator && !walk_option(walk, WALK_ADDRESSES))
		walk_push(walk, WORD_ADDRESS, py->frame);
}

/* Whether `task` runs `coroutine`. If so, it is left open. */
WALK_ROUTINE(asyncio_try_task)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u64 task = async->task, runs;

	if (task % 8 || task < NULL_PAGES || task >> USER_ADDRESS_BITS ||
	    task - async->stack_base + NEAR_STACK < 2 * NEAR_STACK ||
	    !walk_read_span(walk, async->object, async->layout.task_size, ASYNCIO_OBJECT_MAX, task))
		return false;
	async->address = task;
	runs = object_word(walk, async->layout.task_coroutine);

	/* An asynchronous generator is run through what its __anext__ or aclose returned. */
	if (async->root_kind == ASYNC_ASYNC_GENERATOR && runs >= NULL_PAGES)
		walk_read_word(walk, &runs, runs + walk->layout.asyncio.object_body);
	return runs == async->coroutine && asyncio_classify(walk) == ASYNC_TASK;
}

/* 3.11 has a _PyCFrame on the C stack for each call from C. */
WALK_INLINE __u64 asyncio_find_cframe(struct walk *walk, __u64 entries)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 cframe =
		walk_field(__u64, walk->cpython.thread, layout->thread_cframe, CPYTHON_THREAD_MAX);

	for (unsigned int at = 0; at < ENTRIES_MAX && at < entries; at++)
		walk_read_word(walk, &cframe, cframe + layout->cframe_previous);
	return cframe;
}

/* The distance from `stack_base` is the same each time for one binary, so that is tried first. */
WALK_ROUTINE(asyncio_search_stack)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u16 *hint = &async->stack_hints[walk->layout_id % STACK_HINTS];

	if (walk_read_word(walk, &async->task, async->stack_base + 8ULL * *hint) &&
	    asyncio_try_task(walk))
		return true;
	if (!asyncio_peek(walk, async->stack, sizeof(async->stack), sizeof(async->stack),
			  async->stack_base))
		return false;
	for (unsigned int at = 0; at < STACK_SEARCH_WORDS; at++) {
		async->task = async->stack[at];
		if (asyncio_try_task(walk)) {
			*hint = at;
			return true;
		}
	}
	return false;
}

/* Opens the task, if any, whose outermost frame is the one at index `at` of `roots`. */
WALK_ROUTINE(asyncio_open_runner)
{
	struct asyncio_walk *async = &walk->asyncio;
	const struct root_frame *root = &async->roots[async->at % ROOTS_MAX];

	async->coroutine = root->frame - walk->layout.asyncio.generator_frame;
	async->root_kind = ASYNC_COROUTINE;
	async->stack_base = 0;
	async->task = async->running;
	if (asyncio_try_task(walk)) {
		async->running = 0;
		return true;
	}

	/* What a `for` or an `async for` drives is common, and is not worth a search. */
	async->root_kind = asyncio_open(walk, async->coroutine);
	if (async->root_kind != ASYNC_COROUTINE &&
	    (async->root_kind != ASYNC_ASYNC_GENERATOR || root->nested))
		return false;
	async->stack_base = root->entry;
	if (walk->layout.cpython.frame_is_entry)
		async->stack_base = asyncio_find_cframe(walk, root->entry);
	return asyncio_search_stack(walk);
}
