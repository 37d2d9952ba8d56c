/*
 * Finds the request that a thread of a pool works for. The thread holds the future that its result
 * goes to, and the task that awaits the future is suspended under the request's entry.
 */
#pragma once

#include "bpf/walk/asyncio.h"
#include "bpf/walk/request_path.h"

#define AWAITERS_MAX 8

/* The future of concurrent.futures leads to asyncio's through the closure of its callback. */
WALK_ROUTINE(request_open_future)
{
	struct request_walk *request = &walk->request;
	int kind = asyncio_open(
		walk, request->worker ? path_follow(walk, PATH_FUTURE + 1, request->worker_frame)
				      : path_follow(walk, PATH_FUTURE, request->worker_frame));

	if (kind == ASYNC_FUNCTION) {
		asyncio_read_tuple(walk, object_word(walk, walk->layout.asyncio.function_closure));
		kind = asyncio_open_member(walk, ASYNC_FUTURE, MEMBERS_IN_CELLS);
	}
	return kind == ASYNC_FUTURE && asyncio_is_pending(walk) ? STEP_AGAIN : STEP_DONE;
}

/*
 * The tasks' frames are noted, and then taken off the sample: its stack stays the thread's own.
 * This is no routine, as following a task already takes all the calls that may nest.
 */
WALK_INLINE void request_search_awaiters(struct walk *walk)
{
	const struct raw_request *found = &walk->request.found;
	struct asyncio_walk *async = &walk->asyncio;

	async->layout = *asyncio_task_layout_of(walk);
	if (request_open_future(walk))
		return;
	walk->request.length = walk->sample.length;
	async->chain_length = 0;
	async->last_is_open = true;
	WALK_ROLLED for (int steps = 0; steps < AWAITERS_MAX; steps++)
	{
		if (asyncio_chain_step(walk) || found->frames[0] || found->frames[1])
			break;
	}
	walk->sample.length = walk->request.length;
}
