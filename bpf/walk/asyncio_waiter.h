/*
 * Finds who waits for a task. From 3.14 the task knows. Before that, and to choose among several,
 * its callbacks are followed, each of which was put there by one way of waiting:
 *
 *   await                the waiter's own task_wakeup, a built-in method
 *   TaskGroup            a method of the group, which holds its parent task
 *   gather, wait, shield a closure that holds another future, which is waited for in turn
 *   wait_for in 3.11     a partial that holds such a future
 */
#pragma once

#include "bpf/walk/asyncio_object.h"

#define QUALNAME_MAX 48
#define GROUP_VALUES 16
#define WAITER_STEPS_MAX 64

enum callback_role {
	CALLBACK_OTHER,
	CALLBACK_CLOSURE,
	CALLBACK_RELEASE,
	CALLBACK_GROUP,
};

/* What the function that is open does as a callback. */
WALK_ROUTINE(asyncio_name_callback)
{
	__u64 qualname = object_word(walk, walk->layout.asyncio.function_qualname);
	const __u8 *name = walk->asyncio.text;

	if (!asyncio_check_read(walk,
				asyncio_peek(walk, walk->asyncio.text, QUALNAME_MAX, QUALNAME_MAX,
					     qualname + walk->layout.cpython.str_ascii_data)))
		return CALLBACK_OTHER;
	if (text_is(name, "gather.<locals>._done_callback") ||
	    text_is(name, "_wait.<locals>._on_completion") ||
	    text_is(name, "shield.<locals>._inner_done_callback"))
		return CALLBACK_CLOSURE;
	if (text_is(name, "_release_waiter"))
		return CALLBACK_RELEASE;
	return text_is(name, "TaskGroup._on_task_done") ? CALLBACK_GROUP : CALLBACK_OTHER;
}

/* The address of the values of an instance's attributes, or 0. */
WALK_INLINE __u64 asyncio_locate_values(struct walk *walk, __u64 instance)
{
	const struct asyncio_layout *layout = &walk->layout.asyncio;
	__u64 word = 0;

	if (layout->values_inline) {
		asyncio_read(walk, &word, 1, instance + layout->values_valid);
		return word ? instance + layout->values_inline : 0;
	}
	if (layout->values_before &&
	    asyncio_read_word(walk, &word, instance - layout->values_before) && word)
		return word;

	/* In 3.12 one word is either, and an odd one falls a byte short of the values. */
	if (!asyncio_read_word(walk, &word, instance - layout->dict_before))
		return 0;
	if (word % 2)
		return word + 1;
	return asyncio_read_word(walk, &word, word + layout->dict_values) ? word : 0;
}

/* Opens the task or the future that a callback of `future` leads to, and returns its kind. */
WALK_INLINE int asyncio_follow_callback(struct walk *walk, __u64 callback)
{
	const struct asyncio_layout *layout = &walk->layout.asyncio;
	struct asyncio_walk *async = &walk->asyncio;
	int kind = asyncio_open(walk, callback), role;
	__u64 bound = object_word(walk, layout->object_body + 8);

	if (kind == ASYNC_BUILTIN) {
		kind = asyncio_open(walk, object_word(walk, layout->builtin_self));
		return kind == ASYNC_TASK &&
				       object_word(walk, async->layout.task_waiter) == async->future
			       ? ASYNC_TASK
			       : ASYNC_OTHER;
	}

	/* A method has a function and then its instance; a partial, one and then its arguments. */
	if (kind == ASYNC_METHOD || kind == ASYNC_PARTIAL) {
		if (asyncio_open(walk, object_word(walk, layout->object_body)) != ASYNC_FUNCTION)
			return ASYNC_OTHER;
	} else if (kind != ASYNC_FUNCTION) {
		return ASYNC_OTHER;
	}

	role = asyncio_name_callback(walk);
	if (kind == ASYNC_METHOD && role == CALLBACK_GROUP) {
		asyncio_read_members(walk, asyncio_locate_values(walk, bound), GROUP_VALUES);
		return asyncio_open_member(walk, ASYNC_TASK, MEMBERS_PLAIN);
	}
	if (kind == ASYNC_PARTIAL && role == CALLBACK_RELEASE) {
		asyncio_read_tuple(walk, bound);
		return asyncio_open_member(walk, ASYNC_FUTURE, MEMBERS_PLAIN);
	}
	if (kind == ASYNC_FUNCTION && role == CALLBACK_CLOSURE) {
		asyncio_read_tuple(walk, object_word(walk, layout->function_closure));
		return asyncio_open_member(walk, ASYNC_FUTURE, MEMBERS_IN_CELLS);
	}
	return ASYNC_OTHER;
}

/* Makes the future that is open the one whose callbacks are gone through. */
WALK_INLINE void asyncio_begin_callbacks(struct walk *walk)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u64 list = object_word(walk, async->layout.future_callbacks), head[2];

	async->future = async->address;
	async->first_callback = object_word(walk, async->layout.future_callback);
	async->callback_at = 0;
	async->callback_count = 1;
	if (list &&
	    asyncio_read(walk, head, sizeof(head), list + walk->layout.asyncio.object_body)) {
		async->callback_count += head[0];
		async->callback_items = head[1];
	}
}

/* They come in the order in which they were added. The list has pairs of callback and context. */
WALK_INLINE __u64 asyncio_next_callback(struct walk *walk)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u64 at = async->callback_at++, word;

	if (!at)
		return async->first_callback;
	if (!asyncio_read_word(walk, &word, async->callback_items + 8 * (at - 1)) ||
	    !asyncio_read_word(walk, &word, word + walk->layout.asyncio.tuple_items))
		return 0;
	return word;
}

/* Takes the next future, or one more callback. When it is done, `task` is the waiter or 0. */
WALK_ROUTINE(asyncio_waiter_step)
{
	struct asyncio_walk *async = &walk->asyncio;
	int kind;

	if (async->callback_at >= async->callback_count) {
		if (async->future_at == async->future_count)
			return STEP_DONE;
		if (asyncio_open(walk, async->futures[async->future_at++ % FUTURES_MAX]))
			asyncio_begin_callbacks(walk);
		return STEP_AGAIN;
	}
	kind = asyncio_follow_callback(walk, asyncio_next_callback(walk));
	if (kind == ASYNC_OTHER || !asyncio_is_pending(walk))
		return STEP_AGAIN;
	if (kind == ASYNC_TASK) {
		async->task = async->address;
		return STEP_DONE;
	}
	if (async->future_count < FUTURES_MAX)
		async->futures[async->future_count++ % FUTURES_MAX] = async->address;
	return STEP_AGAIN;
}

/*
 * Opens a waiter of the task that is open, if it has any. The search is breadth first, so the
 * nearest one wins, and of equals the one that began to wait first.
 */
WALK_INLINE bool asyncio_open_waiter(struct walk *walk)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u64 set = 0, head[2];

	if (async->layout.future_awaited_by) {
		set = object_word(walk, async->layout.future_awaited_by);
		if (!set || !object_field(walk, __u8, async->layout.future_awaited_by_set))
			return asyncio_open(walk, set) == ASYNC_TASK && asyncio_is_pending(walk);
	}

	async->task = async->future_at = async->future_count = 0;
	asyncio_begin_callbacks(walk);
	for (int steps = 0; steps < WAITER_STEPS_MAX; steps++) {
		if (asyncio_waiter_step(walk))
			break;
	}
	if (async->task)
		return true;

	/* Only the set tells of its waiters: those of as_completed, or a library's own. */
	if (!set || !asyncio_read(walk, head, sizeof(head), set + walk->layout.asyncio.set_mask))
		return false;
	asyncio_read_members(walk, head[1], 2 * (head[0] + 1));
	return asyncio_open_member(walk, ASYNC_TASK, MEMBERS_WITH_HASHES) &&
	       asyncio_is_pending(walk);
}
