/* Tells the frames of a request's entries from the others, while a stack is walked. */
#pragma once

#include "bpf/walk/env.h"

WALK_INLINE bool request_is_entry(const struct walk *walk, __u64 code)
{
	const struct request_entry *entries = walk->request.plan.entries;

	return walk_option(walk, WALK_REQUESTS) &&
	       (code == entries[0].code || code == entries[1].code);
}

/* Of several calls of one entry, the one that is noted last stays. */
WALK_INLINE void request_note_frame(struct walk *walk, __u64 code, __u64 frame)
{
	struct request_walk *request = &walk->request;

	if (!walk_option(walk, WALK_REQUESTS))
		return;
	if (code == request->plan.entries[0].code)
		request->found.frames[0] = frame;
	if (code == request->plan.entries[1].code)
		request->found.frames[1] = frame;
}

WALK_INLINE void request_note_thread_frame(struct walk *walk, __u64 code, __u64 frame)
{
	if (walk_option(walk, WALK_REQUESTS))
		walk->request.found.root = frame;
	request_note_frame(walk, code, frame);
}
