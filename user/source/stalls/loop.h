/* Tells an asyncio or uvloop event loop from any other user of epoll. */
#pragma once

#include "aggregate/history.h"

struct loop {
	/* uvloop has no frames of its own: the stack that runs it, if that is not asyncio.run(). */
	const struct stack *caller;
	bool is_hub; /* gevent's */
};

/* Whether a poll with this stack, which must outlast `loop`, is a loop's. An empty one may be. */
bool loop_recognise(struct loop *loop, int pid, const struct stack *poll);

/* Whether the loop was running then, and not waiting in its poll. */
bool loop_is_busy(const struct loop *loop, const struct history_sample *sample);

bool process_has_gevent(int pid);
