/* Tells the frames that a request is found by from the others, while a stack is walked. */
#pragma once

#include "bpf/walk/cpython_code.h"

/* Whether a frame with this key has to be noted. */
WALK_INLINE bool request_is_entry(const struct walk *walk, __u64 key)
{
	const struct request_plan *plan = &walk->request.plan;
	__u64 code = code_address(key);

	return walk_option(walk, WALK_REQUESTS) &&
	       (code == plan->entries[0].code || code == plan->entries[1].code ||
		code == plan->workers[0] || code == plan->workers[1]);
}

WALK_INLINE bool request_skips_name(const struct walk *walk)
{
	return walk_option(walk, WALK_REQUESTS) && walk->request.unnamed &&
	       walk->cpython.depth > walk->request.names;
}

/* Of several calls of one entry, the one that is noted last stays. */
WALK_INLINE void request_note_frame(struct walk *walk, __u64 key, __u64 frame)
{
	struct request_walk *request = &walk->request;
	__u64 code = code_address(key);

	if (!walk_option(walk, WALK_REQUESTS))
		return;
	if (code == request->plan.entries[0].code)
		request->found.frames[0] = frame;
	if (code == request->plan.entries[1].code)
		request->found.frames[1] = frame;
}

WALK_INLINE void request_note_thread_frame(struct walk *walk, __u64 key, __u64 frame)
{
	struct request_walk *request = &walk->request;
	__u64 code = code_address(key);

	if (!walk_option(walk, WALK_REQUESTS))
		return;
	request->found.root = frame;
	if (code == request->plan.workers[0] || code == request->plan.workers[1]) {
		request->worker_frame = frame;
		request->worker = code == request->plan.workers[1];
	}
	request_note_frame(walk, key, frame);
}
