/*
 * Each look stands for the time since the last. The process runs meanwhile, so the ring is drained
 * before and after it, and a reading counts only for a request that was open both times.
 *
 * A loop that does not poll cannot know that a reply has come. So the time of those that wait
 * meanwhile is held back. It is the wait's if that outlasts the loop's next polls, and else the
 * loop's.
 */
#include "source/requests/suspended.h"
#include "bpf/abi/ticks.h"

#include <event2/event.h>

#include "aggregate/parts.h"
#include "base/clock.h"
#include "bpf/abi/syscalls.h"
#include "resolve/codes.h"
#include "target/proc.h"

/* Looking takes one part in so many of a CPU at most. */
#define LOOK_CPU_PARTS 12
#define LOOK_INTERVAL_NS (10 * NS_PER_MS)
#define IDLE_INTERVAL_NS (50 * NS_PER_MS)

/* A coroutine that is a task's root keeps its code until the task goes, so its end is looked for.
 */
#define END_INTERVAL_NS (2 * NS_PER_MS)

/* A task that a poll has made ready has run by this many polls later. */
#define POLLS_TO_RUN 3

struct looker {
	struct instance *instance;
	struct codes *codes;
	struct task_query query;
	struct follower *follower;
	bool ends_unheard;
};

struct suspended {
	struct source_host *host;
	struct request_program *program;
	struct entries *entries;
	struct request_names *names;
	struct measure measure;
	struct event *timer;
	uint64_t looked_ns, look_due_ns;
	frame_list frames;
};

/* What one thread's loop was doing at a look. */
struct loop {
	int tid;
	uint64_t polls;
	bool in_poll;
};

static void on_code(void *context, const struct raw_code *raw, size_t size)
{
	const struct looker *looker = context;

	codes_put(looker->codes, looker->instance, raw, size);
}

static struct frame *on_frame(void *context, uint64_t value)
{
	return codes_frame(((struct looker *)context)->codes, 0, value);
}

static const struct request_ops *ops_of(const struct server *server)
{
	return server->instance->interpreter->ops->requests;
}

static struct follower *follower_of(const struct suspended *suspended, struct server *server)
{
	struct looker *looker = server->looker;

	if (looker)
		return looker->follower;
	looker = server->looker = xcalloc(1, sizeof(*looker));
	looker->instance = server->instance;
	looker->codes =
		codes_new(suspended->host->options->full_filenames, &(struct codes_hooks){ 0 });
	looker->query = (struct task_query){ TASKS_ASYNCIO, looker, on_code, on_frame };
	looker->follower = ops_of(server)->follower_new(server->instance, &looker->query);
	return looker->follower;
}

void suspended_forget(struct server *server)
{
	if (!server->looker)
		return;
	ops_of(server)->follower_free(server->looker->follower);
	codes_free(server->looker->codes);
	free(server->looker);
}

static struct request_handle handle_of(const struct server *server, const struct call *call)
{
	const struct request_plan *plan = &server->survey.plan;

	return (struct request_handle){ plan, plan->entries[call->entry].code, call->frame,
					call_is_coroutine(call) ? 0 : call->greenlet };
}

static void read_server(struct suspended *suspended, struct server *server, bool in_full)
{
	vec_for_each(&server->calls.open, each) {
		struct call *call = *each;
		struct request_handle handle = handle_of(server, call);
		uint64_t now_ns = clock_now();

		if (call_is_coroutine(call))
			call->finished = ops_of(server)->has_finished(
				follower_of(suspended, server), &handle);
		if (!call->finished)
			call->alive_ns = now_ns;
		if (in_full && !call->finished && (call_is_coroutine(call) || call->greenlet))
			ops_of(server)->follow(follower_of(suspended, server), &handle,
					       &call->look.standing);
	}
}

static void loop_read(const struct suspended *suspended, int tid, struct loop *loop)
{
	char line[32], *end = line;
	long syscall = 0;

	if (loop->tid == tid)
		return;
	if (proc_read(tid, "syscall", line, sizeof(line)) > 0)
		syscall = strtol(line, &end, 10);
	*loop = (struct loop){ tid, request_program_polls(suspended->program, tid),
			       end != line && syscall_is_epoll(syscall) };
}

/* A wait of which the stack tells nothing is for a reply, if its line has a round trip open. */
static struct request_part part_of(const struct call *call, const struct suspension *suspension,
				   enum wait_reason *reason)
{
	const struct exchange *exchange = call_exchange_of(call, suspension);
	const struct task *task = &suspension->task;
	struct request_part part = { .stack = task->stack };

	*reason = task_wait_reason(task);
	if (*reason == WAIT_AWAIT && exchange && !exchange->answered)
		*reason = WAIT_NETWORK;
	if (*reason == WAIT_NETWORK && exchange)
		part.peer = exchange->peer;
	part.what = *reason == WAIT_RUN_QUEUE ? PART_LOOP : wait_reason_name(*reason);
	return part;
}

void suspended_settle(struct server *server, struct call *call, bool was_ready)
{
	vec_for_each(&call->look.held, held) {
		struct request_part part = *held;

		if (was_ready) {
			part.what = PART_LOOP;
			part.peer = NULL;
		}
		calls_add_part(&server->calls, call, &part);
	}
	parts_release(&call->look.held);
}

/* It stays the same for as long as the request does not run. */
static uint64_t digest_of(const struct call *call)
{
	uint64_t digest = call->progress;

	vec_for_each(&call->look.standing.suspensions, suspension) {
		const struct task *task = &suspension->task;

		for (size_t at = 0; at < task->stack.depth; at++)
			digest = hash_number(digest + task->state + task->stack.frames[at]->line);
	}
	return digest;
}

/* Returns whether the time of this look is to be held back. */
static bool judge_loop(struct server *server, struct call *call, const struct loop *loop)
{
	struct call_look *look = &call->look;
	bool stalled = !loop->in_poll && loop->polls && loop->polls == look->polls;
	uint64_t digest = digest_of(call);

	if (digest != look->held_digest)
		suspended_settle(server, call, true);
	else if (loop->in_poll || loop->polls >= look->held_polls + POLLS_TO_RUN)
		suspended_settle(server, call, false);
	look->polls = loop->polls;
	look->held_digest = digest;
	if (stalled)
		look->held_polls = loop->polls;
	return stalled || look->held.count;
}

static void emit_sample(struct suspended *suspended, const struct server *server,
			const struct call *call, struct sample sample)
{
	struct process *process = &server->instance->process;

	suspended->frames.count = 0;
	for (size_t at = 0; at < sample.stack.depth; at++)
		vec_push(&suspended->frames, sample.stack.frames[at]);
	vec_push(&suspended->frames, call->name->marker);
	sample.stack = (struct stack){ suspended->frames.items, suspended->frames.count };
	sample.labels = request_name_labels(suspended->names, call->name, &process->labels);
	sample.process = process;
	sample.measure = &suspended->measure;
	suspended->host->emit_sample(suspended->host, &sample);
}

/* A child that only listens, as for a client to go away, is not what the request waits for. */
static size_t count_telling(const struct call *call)
{
	enum wait_reason reason;
	size_t count = 0;

	vec_for_each(&call->look.standing.suspensions, suspension) {
		part_of(call, suspension, &reason);
		count += suspension->in_thread || reason != WAIT_AWAIT;
	}
	return count;
}

/* Children that wait side by side share the time. A thread's own samples stand for its share. */
static void count_call(struct suspended *suspended, struct server *server, struct call *call,
		       bool held, uint64_t now_ns)
{
	const struct request_standing *standing = &call->look.standing;
	uint64_t period_ns = suspended->host->period_ns;
	uint64_t periods = ticks_between(suspended->looked_ns, now_ns, period_ns);
	size_t telling = count_telling(call), shares = telling ?: standing->suspensions.count;

	vec_for_each(&standing->suspensions, suspension) {
		enum wait_reason reason;
		struct request_part part = part_of(call, suspension, &reason);

		part.duration_ns = (now_ns - suspended->looked_ns) / shares;
		call->look.handed_over_ns += suspension->in_thread ? part.duration_ns : 0;
		if (suspension->in_thread || (telling && reason == WAIT_AWAIT))
			continue;
		if (held)
			parts_add(&call->look.held, &part);
		else
			calls_add_part(&server->calls, call, &part);
		if (suspended->host->options->requests.names)
			emit_sample(suspended, server, call,
				    (struct sample){ .time_ns = now_ns,
						     .count = periods,
						     .stack = part.stack,
						     .wait = reason,
						     .peer = part.peer });
	}
}

static void take_standing(struct suspended *suspended, struct server *server, struct call *call,
			  struct loop *loop, uint64_t now_ns)
{
	struct request_standing *standing = &call->look.standing;

	if (standing->state == STANDING_SUSPENDED || standing->helpers.count) {
		call->helpers.count = 0;
		vec_for_each(&standing->helpers, helper)
			vec_push(&call->helpers, *helper);
		calls_adopt_strays(&server->calls, call, suspended->looked_ns);
	}
	if (standing->state == STANDING_SUSPENDED) {
		vec_for_each(&standing->suspensions, suspension)
			if (suspension->socket)
				calls_adopt_peer(&server->calls, call, suspension->socket);
		loop_read(suspended, call->tid, loop);
		count_call(suspended, server, call, judge_loop(server, call, loop), now_ns);
	}
	request_standing_release(standing);
	standing->state = STANDING_UNKNOWN;
}

/* Returns how soon the process needs another look. */
static uint64_t judge_server(struct suspended *suspended, struct server *server, uint64_t now_ns)
{
	const struct entry_facts *entries = server->survey.entries;
	bool awaits = entries[0].ending == ENDS_IN_AWAITER || entries[1].ending == ENDS_IN_AWAITER;
	struct loop loop = { 0 };

	for (size_t at = server->calls.open.count; at--;) {
		struct call *call = server->calls.open.items[at];

		/* Its hit may be on its way, if the thread was preempted just then. */
		if (call->finished && call->finished_ns &&
		    now_ns - call->finished_ns > END_INTERVAL_NS) {
			server->looker->ends_unheard = true;
			calls_end(&server->calls, call,
				  MIN(call->alive_ns + END_INTERVAL_NS / 2, call->finished_ns),
				  false);
		} else if (call->finished) {
			call->finished_ns = call->finished_ns ?: now_ns;
		} else {
			take_standing(suspended, server, call, &loop, now_ns);
		}
	}
	if (awaits &&
	    (entries[0].kind == ENTRY_FUNCTION || (server->looker && server->looker->ends_unheard)))
		return END_INTERVAL_NS;
	return awaits || entries[0].ending == ENDS_IN_CONTEXT || server->survey.parks
		       ? LOOK_INTERVAL_NS
		       : IDLE_INTERVAL_NS;
}

static void on_timer(int fd, short what, void *context)
{
	struct suspended *suspended = context;
	struct source_host *host = suspended->host;
	uint64_t soonest_ns = IDLE_INTERVAL_NS, now_ns, cpu_ns;
	struct server *server;
	struct timeval wait;
	bool in_full;

	host->drain(host);
	now_ns = clock_now();
	cpu_ns = clock_thread_cpu();
	in_full = now_ns >= suspended->look_due_ns;
	table_for_each(entries_servers(suspended->entries), server)
		read_server(suspended, server, in_full);
	cpu_ns = clock_thread_cpu() - cpu_ns;
	host->drain(host);
	table_for_each(entries_servers(suspended->entries), server) {
		uint64_t interval_ns = judge_server(suspended, server, now_ns);

		soonest_ns = MIN(soonest_ns, interval_ns);
	}
	if (in_full) {
		suspended->looked_ns = now_ns;
		suspended->look_due_ns =
			now_ns + MAX(LOOK_INTERVAL_NS / 2, LOOK_CPU_PARTS * cpu_ns);
	}

	/* The interval varies, so that it cannot fall in step with a target's own timers. */
	wait = duration_to_timeval(soonest_ns / 2 + hash_number(now_ns) % soonest_ns);
	evtimer_add(suspended->timer, &wait);
}

struct suspended *suspended_new(struct source_host *host, struct request_program *program,
				struct entries *entries, struct request_names *names)
{
	struct suspended *suspended = xmalloc(sizeof(*suspended));

	*suspended = (struct suspended){
		.host = host,
		.program = program,
		.entries = entries,
		.names = names,
		.measure = mode_measure(MODE_OFFCPU, host->period_ns),
		.timer = evtimer_new(host->loop, on_timer, suspended),
		.looked_ns = clock_now(),
	};
	evtimer_add(suspended->timer, &(struct timeval){ 0 });
	return suspended;
}

void suspended_free(struct suspended *suspended)
{
	if (!suspended)
		return;
	event_free(suspended->timer);
	vec_release(&suspended->frames);
	free(suspended);
}
