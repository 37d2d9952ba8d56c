/* A suspended task is in no system call, but the coroutines that it stopped in tell as much. */
#include <string.h>

#include "model/library.h"
#include "model/stack.h"
#include "model/task.h"

static const struct place {
	const char *path; /* a part of it */
	const char *name; /* or NULL for any */
	enum wait_reason reason;
} places[] = {
	{ "/asyncio/tasks.py", "sleep", WAIT_SLEEP },
	{ "/asyncio/locks.py", "acquire", WAIT_LOCK },
	{ "/asyncio/streams.py", NULL, WAIT_NETWORK },
	{ "/asyncio/selector_events.py", NULL, WAIT_NETWORK },
	{ "/asyncio/base_events.py", "create_connection", WAIT_NETWORK },
	{ "/asyncio/base_subprocess.py", NULL, WAIT_CHILD },
	{ "/asyncio/subprocess.py", NULL, WAIT_CHILD },
	{ "/anyio/_backends/", "acquire", WAIT_LOCK },
	{ "/anyio/_backends/", "receive", WAIT_NETWORK },
	{ "/anyio/_backends/", "send", WAIT_NETWORK },
	{ "/httpcore/_backends/", NULL, WAIT_NETWORK },
	{ "/aiohttp/streams.py", NULL, WAIT_NETWORK },
	{ "/asyncpg/connection.py", NULL, WAIT_NETWORK },
	{ "/psycopg/waiting.py", NULL, WAIT_NETWORK },
	{ "/gevent/hub.py", "sleep", WAIT_SLEEP },
	{ "/gevent/thread.py", "acquire", WAIT_LOCK },
	{ "/gevent/lock.py", NULL, WAIT_LOCK },
	{ "/gevent/_socket", NULL, WAIT_NETWORK },
	{ "/gevent/ssl.py", NULL, WAIT_NETWORK },
	{ "/gevent/select", NULL, WAIT_NETWORK },
	{ "/gevent/subprocess.py", NULL, WAIT_CHILD },
};

static enum wait_reason reason_at(const struct frame *frame)
{
	for (const struct place *place = places; place < places + ARRAY_SIZE(places); place++)
		if (frame_is(frame, NULL, place->name) && strstr(frame->path ?: "", place->path))
			return place->reason;
	return WAIT_NONE;
}

/* An event or a queue says nothing by itself, so the library that awaits it is asked too. */
enum wait_reason task_wait_reason(const struct task *task)
{
	if (task->state != TASK_WAITING)
		return WAIT_RUN_QUEUE;
	for (size_t at = 0; at < task->stack.depth; at++) {
		const struct frame *frame = task->stack.frames[at];
		enum wait_reason reason = reason_at(frame);

		if (reason)
			return reason;
		if (frame->kind == FRAME_PYTHON && !frame_in_library(frame))
			break;
	}
	return WAIT_AWAIT;
}
