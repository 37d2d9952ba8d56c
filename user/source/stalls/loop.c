#include "source/stalls/loop.h"

#include <string.h>

#include "model/stack.h"
#include "target/maps.h"

static bool is_turn(const struct frame *frame)
{
	return frame_is(frame, "/asyncio/base_events.py", "_run_once");
}

static bool is_runner(const struct frame *frame)
{
	return frame_is(frame, "/asyncio/runners.py", NULL) ||
	       frame_is(frame, "/uvloop/__init__.py", NULL);
}

static bool is_hub(const struct frame *frame)
{
	return frame_is(frame, "/gevent/hub.py", "run");
}

static bool has_library(int pid, const char *path)
{
	mapping_list maps = { 0 };
	bool found = false;

	/* One that has exited can no longer be asked. */
	maps_read(pid, MAPS_EXECUTABLE, &maps);
	vec_for_each(&maps, mapping)
		found |= strstr(mapping->path, path) != NULL;
	maps_release(&maps);
	return found;
}

bool process_has_gevent(int pid)
{
	return has_library(pid, "/gevent/");
}

bool loop_recognise(struct loop *loop, int pid, const struct stack *poll)
{
	const struct frame *leaf = stack_python_frame(poll, 0);

	loop->caller = NULL;
	loop->is_hub = leaf ? is_hub(leaf) : process_has_gevent(pid);
	if (!leaf || is_runner(leaf) || loop->is_hub)
		return true;
	if (frame_is(leaf, "/selectors.py", NULL))
		return is_turn(stack_python_frame(poll, 1));
	loop->caller = poll;
	return has_library(pid, "/uvloop/loop.");
}

/* Whether its Python frames begin, at the root, with those of `caller`. */
static bool is_under(const struct stack *stack, const struct stack *caller)
{
	size_t at = stack->depth;

	for (size_t level = caller->depth; level; level--) {
		const struct frame *frame = caller->frames[level - 1];

		if (frame->kind != FRAME_PYTHON)
			continue;
		while (at && stack->frames[at - 1]->kind != FRAME_PYTHON)
			at--;
		if (!at || !frame_same_function(stack->frames[--at], frame) ||
		    stack->frames[at]->line != frame->line)
			return false;
	}
	return true;
}

bool loop_is_busy(const struct loop *loop, const struct history_sample *sample)
{
	const struct stack *stack = &sample->stack->stack;
	const struct frame *leaf = stack_python_frame(stack, 0);

	if (sample->idle && (is_runner(leaf) || is_turn(stack_python_frame(stack, 1))))
		return false;
	/* A greenlet's stack shows nothing of the hub, and whatever the thread does keeps that. */
	if (loop->is_hub)
		return !(sample->idle && is_hub(leaf));
	if (stack_marker(stack, MARKER_TASK))
		return true;
	if (loop->caller)
		return is_under(stack, loop->caller);
	for (size_t at = 0; at < stack->depth; at++)
		if (is_turn(stack->frames[at]) || is_runner(stack->frames[at]))
			return true;
	return false;
}
