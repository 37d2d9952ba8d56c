#include "source/suspended.h"

#include <event2/event.h>

#include "base/clock.h"
#include "discover/tracker.h"
#include "model/stack.h"
#include "resolve/tasks.h"
#include "source/state.h"

/* Listing is dear: it is done this often at most, and takes one part in THRIFT of a CPU. */
#define INTERVAL_MIN_NS (20 * NS_PER_MS)
#define THRIFT 20

struct suspended {
	struct latency *latency;
	struct task_lister *lister;
	struct event *timer;
	uint64_t listed_ns;
	frame_list frames;
};

/* A suspended task is in no system call, but the coroutine that it stopped in tells as much. */
static enum wait_reason reason_of(const struct task *task)
{
	static const struct {
		const char *file, *name;
		enum wait_reason reason;
	} places[] = {
		{ "/asyncio/tasks.py", "sleep", WAIT_SLEEP },
		{ "/asyncio/locks.py", NULL, WAIT_LOCK },
		{ "/asyncio/queues.py", NULL, WAIT_LOCK },
		{ "/asyncio/streams.py", NULL, WAIT_NETWORK },
		{ "/asyncio/selector_events.py", NULL, WAIT_NETWORK },
		{ "/asyncio/base_subprocess.py", NULL, WAIT_CHILD },
		{ "/asyncio/subprocess.py", NULL, WAIT_CHILD },
	};
	const struct frame *leaf = stack_python_frame(&task->stack, 0);

	if (task->state != TASK_WAITING)
		return WAIT_RUN_QUEUE;
	for (size_t at = 0; at < ARRAY_SIZE(places); at++)
		if (frame_is(leaf, places[at].file, places[at].name))
			return places[at].reason;
	return WAIT_OTHER;
}

/* A task that awaits another is part of that one's stack, and is not counted by itself. */
static void count_process(struct suspended *suspended, struct instance *instance, uint64_t now_ns)
{
	struct latency *latency = suspended->latency;
	uint64_t from_ns =
		MAX(suspended->listed_ns, latency_horizon(latency, instance->process.pid));
	struct sample sample = {
		.time_ns = now_ns,
		.count = now_ns / latency->period_ns - MIN(from_ns, now_ns) / latency->period_ns,
		.labels = &instance->process.labels,
		.process = &instance->process,
	};
	struct task_list list = { 0 };
	struct error error;

	if (sample.count && !instance->process.problem)
		task_lister_read(suspended->lister, instance, TASKS_ASYNCIO, &list, &error);
	vec_for_each(&list.tasks, task) {
		if (task->state == TASK_RUNNING || task->awaits_task)
			continue;
		suspended->frames.count = 0;
		task_list_stack(&list, task, &suspended->frames);
		sample.stack = (struct stack){ suspended->frames.items, suspended->frames.count };
		sample.wait = reason_of(task);
		latency->surplus += (int64_t)latency_hand_over(latency, sample);
	}
	task_list_release(&list);
}

void suspended_count(struct suspended *suspended)
{
	struct instance *instance;
	uint64_t now_ns;

	if (!suspended)
		return;
	now_ns = MIN(clock_now(), suspended->latency->detached_ns);
	table_for_each(tracker_instances(session_parts(suspended->latency->session).tracker),
		       instance)
		count_process(suspended, instance, now_ns);
	suspended->listed_ns = now_ns;
}

/* The interval varies, so that it cannot fall in step with a target's own timers. */
static void schedule(struct suspended *suspended, uint64_t cost_ns)
{
	uint64_t interval =
		MAX(MAX(INTERVAL_MIN_NS, suspended->latency->period_ns), THRIFT * cost_ns);
	struct timeval wait =
		duration_to_timeval(interval / 2 + hash_number(clock_now()) % interval);

	evtimer_add(suspended->timer, &wait);
}

static void on_timer(int fd, short what, void *context)
{
	struct suspended *suspended = context;
	uint64_t start_ns;

	session_drain(suspended->latency->session);
	start_ns = latency_effort();
	suspended_count(suspended);
	schedule(suspended, latency_effort() - start_ns);
}

struct suspended *suspended_start(struct latency *latency)
{
	struct suspended *suspended = xcalloc(1, sizeof(*suspended));

	suspended->latency = latency;
	suspended->lister = task_lister_new(latency->options->full_filenames);
	suspended->timer = evtimer_new(latency->loop, on_timer, suspended);
	schedule(suspended, 0);
	return suspended;
}

void suspended_stop(struct suspended *suspended)
{
	if (!suspended)
		return;
	event_free(suspended->timer);
	task_lister_free(suspended->lister);
	vec_release(&suspended->frames);
	free(suspended);
}
