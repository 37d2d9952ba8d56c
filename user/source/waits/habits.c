#include "source/waits/habits.h"

#include <string.h>

#include "base/clock.h"
#include "base/table.h"
#include "bpf/abi/syscalls.h"
#include "model/library.h"
#include "model/stack.h"

/* Nobody tells us when a thread ends, so all is forgotten when there are this many places. */
#define PLACES_MAX 16384

#define VISITS_OF_A_HABIT 3

/* A wait may fill most of a short run by chance, but not this much of a longer one. */
#define STAY_MIN_NS (2 * NS_PER_S)

/* One stack at which one thread waits. */
struct place {
	uint64_t own_part; /* a hash of it from the application's innermost frame to the root */
	size_t own_depth;  /* of that part; a library's frames above it do not count */
	bool in_library, called_back, is_work, is_ready_for_work, is_signal, is_sleep;

	unsigned int visits;
	uint64_t total_ns;
	bool resident; /* the thread was there when the run began */
};

struct habits {
	struct table places, homes; /* the homes by tid, and borrowed from the places */
};

struct function {
	const char *path; /* a part of it */
	const char *name; /* or NULL for any */
};

/* Under these a request or a job is being served, or an answer to one of ours is due. */
static const struct function work[] = {
	{ "/gunicorn/workers/", "handle_request" },
	{ "/wsgiref/handlers.py", "run" },
	{ "/werkzeug/serving.py", "run_wsgi" },
	{ "/django/core/handlers/", NULL },
	{ "/flask/app.py", "wsgi_app" },
	{ "/celery/app/trace.py", NULL },
	{ "/rq/job.py", "perform" },
	{ "/asyncio/events.py", "_run" },
	{ "/http/client.py", NULL },
	{ "/httpcore/", NULL },
	{ "/psycopg/cursor.py", NULL },
	{ "/pymysql/", NULL },
	{ "/sqlalchemy/", NULL },
	{ "/django/db/", NULL },
};

/* The standard library's ways to say "wait until there is something to do". */
static const struct function readiness[] = {
	{ "/queue.py", "get" },
	{ "/multiprocessing/queues.py", "get" },
	{ "/multiprocessing/process.py", "join" },
	{ "/threading.py", "join" },
	{ "/threading.py", "_shutdown" },
	{ "/concurrent/futures/thread.py", "_worker" },
	{ "/http/server.py", "handle_one_request" },
};

/* How many frames of the standard library may lie between a wait and one of those. */
#define READINESS_DEPTH 4

struct habits *habits_new(void)
{
	return xcalloc(1, sizeof(struct habits));
}

static void habits_forget(struct habits *habits)
{
	table_release(&habits->homes, NULL);
	table_release(&habits->places, free);
}

void habits_free(struct habits *habits)
{
	habits_forget(habits);
	free(habits);
}

static bool is_among(const struct frame *frame, const struct function *functions, size_t count)
{
	for (const struct function *each = functions; each < functions + count; each++)
		if (frame_is(frame, NULL, each->name) && strstr(frame->path ?: "", each->path))
			return true;
	return false;
}

static bool is_work(const struct stack *stack)
{
	for (size_t at = 0; at < stack->depth; at++)
		if (stack->frames[at]->marker == MARKER_TASK ||
		    is_among(stack->frames[at], work, ARRAY_SIZE(work)))
			return true;
	return false;
}

static bool is_loop_poll(const struct stack *stack)
{
	return frame_is(stack_python_frame(stack, 0), "/selectors.py", NULL) &&
	       frame_is(stack_python_frame(stack, 1), "/asyncio/base_events.py", "_run_once");
}

/* Event.wait() and Timer, when they are all that a thread does. Nobody waits for such a thread. */
static bool is_parked(const struct stack *stack)
{
	return frame_is(stack_python_frame(stack, 0), "/threading.py", "wait") &&
	       frame_is(stack_python_frame(stack, 1), "/threading.py", "wait") &&
	       stack_call_depth(stack) <= 2;
}

static bool is_ready_for_work(const struct wait *wait)
{
	const struct stack *stack = &wait->sample.stack;
	long syscall = wait->call.syscall;

	if (wait->call.flags & WAITED_FOR_CLIENT || syscall_is_epoll(syscall) ||
	    syscall == __NR_rt_sigsuspend || syscall == __NR_rt_sigtimedwait ||
	    IS_OLD_SYSCALL(syscall, pause))
		return true;
	for (size_t skip = 0; skip < READINESS_DEPTH; skip++) {
		const struct frame *frame = stack_python_frame(stack, skip);

		if (!frame || !frame_in_library(frame))
			break;
		if (is_among(frame, readiness, ARRAY_SIZE(readiness)))
			return true;
	}
	return is_parked(stack);
}

/* Whether a package or an executor has called the application, as it would to hand it work. */
static bool is_called_back(const struct stack *own_part)
{
	static const struct function callers[] = { { "-packages/", NULL },
						   { "/concurrent/futures/", NULL } };

	for (size_t at = 0; at < own_part->depth; at++)
		if (is_among(own_part->frames[at], callers, ARRAY_SIZE(callers)))
			return true;
	return false;
}

static struct place place_describe(const struct wait *wait)
{
	const struct stack *stack = &wait->sample.stack;
	size_t own = stack_own_frame(stack);
	struct stack own_part = { stack->frames + own, stack->depth - own };
	bool polls = is_loop_poll(stack);

	return (struct place){
		.own_part = stack_place_hash(&own_part),
		.own_depth = stack_call_depth(&own_part),
		.in_library = !own_part.depth,
		.called_back = is_called_back(&own_part),
		.is_work = !polls && is_work(stack),
		.is_ready_for_work = polls || is_ready_for_work(wait),
		.is_signal = stack_awaits_signal(stack),
		.is_sleep = wait->reason == WAIT_SLEEP,
	};
}

static struct place *place_of(struct habits *habits, const struct wait *wait)
{
	uint64_t hash = hash_bytes(&wait->place, sizeof(wait->place), wait->sample.tid);
	struct place *place = table_find(&habits->places, hash, NULL, NULL), first;

	if (place)
		return place;
	if (habits->places.count == PLACES_MAX)
		habits_forget(habits);
	first = place_describe(wait);
	place = xmemdup(&first, sizeof(first));
	table_insert(&habits->places, hash, place);
	return place;
}

/* No thread waits for the disk, the GIL or a mutex because it has nothing to do. */
static bool may_be_for_work(const struct wait *wait, struct place *place)
{
	if (wait->reason == WAIT_LOCK) {
		place->is_signal |= wait->call.flags & WAITED_FOR_NO_MUTEX;
		return place->is_signal || place->is_ready_for_work ||
		       (place->in_library && !(wait->call.flags & WAITED_FOR_MUTEX));
	}
	return !(wait->call.flags & WAITED_STOPPED) &&
	       (wait->reason == WAIT_SLEEP || wait->reason == WAIT_NETWORK ||
		wait->reason == WAIT_CHILD || wait->reason == WAIT_OTHER);
}

/* At the same depth, a wait for somebody is a likelier home than a sleep. */
static size_t rank_of(const struct place *place)
{
	return 2 * place->own_depth + (place->is_sleep && !place->in_library);
}

/* A place that was visited only once may have been part of the start-up. */
static bool takes_over(const struct place *place, const struct place *home)
{
	if (home->visits == 1 && place->visits >= VISITS_OF_A_HABIT)
		return true;
	return rank_of(place) < rank_of(home) && (place->visits > 1 || home->visits == 1);
}

static const struct place *home_of(struct habits *habits, int tid, struct place *place)
{
	uint64_t hash = hash_number(tid);
	struct place *home = table_find(&habits->homes, hash, NULL, NULL);

	if (home && !takes_over(place, home))
		return home;
	if (home)
		table_remove(&habits->homes, hash, home);
	table_insert(&habits->homes, hash, place);
	return place;
}

static bool is_habit(const struct place *place, const struct wait *wait, uint64_t watched_ns)
{
	if (place->resident || (place->in_library && wait->unfinished))
		return true;
	if (place->called_back)
		return false;
	return place->visits >= VISITS_OF_A_HABIT ||
	       (2 * place->total_ns >= watched_ns &&
		(wait->unfinished || place->total_ns >= STAY_MIN_NS));
}

static enum idleness idleness_at(const struct place *place, const struct place *home,
				 const struct wait *wait, uint64_t watched_ns)
{
	if (place->is_ready_for_work)
		return IDLE;
	if (place->own_part != home->own_part && rank_of(place) >= rank_of(home))
		return home->visits == 1 && !place->called_back ? MAY_BE_IDLE : NOT_IDLE;
	if (!is_habit(place, wait, watched_ns))
		return MAY_BE_IDLE;
	return place->is_sleep && !place->in_library ? IDLE_BY_CHOICE : IDLE;
}

void habits_judge(struct habits *habits, struct wait *wait, uint64_t new_ns, uint64_t watched_ns)
{
	struct place *place = place_of(habits, wait);

	wait->idleness = NOT_IDLE;
	if (place->is_work || labels_find(wait->sample.labels, LABEL_REQUEST) ||
	    !may_be_for_work(wait, place))
		return;
	place->visits += !wait->resumes || !place->visits;
	place->total_ns += new_ns;
	place->resident |= !wait->id;
	wait->idleness =
		idleness_at(place, home_of(habits, wait->sample.tid, place), wait, watched_ns);
}
