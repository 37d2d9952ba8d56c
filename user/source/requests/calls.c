#include "source/requests/calls.h"

#include <string.h>

#include "aggregate/parts.h"
#include "base/clock.h"
#include "model/stack.h"

#define EXCHANGES_MAX 64
#define STRAYS_MAX 128

/* A coroutine's frame is not used for another call as soon as this. */
#define REFETCH_NS (30 * NS_PER_US)

/* The newest come first, as most requests are short. */
#define for_each_call(calls, call)                                                                 \
	for (size_t at_ = (calls)->open.count; at_-- && ((call) = (calls)->open.items[at_]);)

static void exchange_release(struct exchange *exchange)
{
	free(exchange->peer);
	stack_release(&exchange->stack);
}

static void call_free(struct call *call)
{
	vec_for_each(&call->exchanges, exchange)
		exchange_release(exchange);
	vec_release(&call->exchanges);
	vec_release(&call->helpers);
	request_standing_release(&call->look.standing);
	parts_release(&call->look.held);
	parts_release(&call->parts);
	free(call);
}

static void drop_strays(struct calls *calls, size_t count)
{
	for (size_t at = 0; at < count; at++)
		exchange_release(&calls->strays.items[at].exchange);
	calls->strays.count -= count;
	if (count)
		memmove(calls->strays.items, calls->strays.items + count,
			calls->strays.count * sizeof(*calls->strays.items));
}

void calls_clear(struct calls *calls)
{
	vec_for_each(&calls->open, call)
		call_free(*call);
	vec_release(&calls->open);
	drop_strays(calls, calls->strays.count);
	vec_release(&calls->strays);
}

void calls_end(struct calls *calls, struct call *call, uint64_t end_ns, bool unfinished)
{
	size_t at = calls->open.count - 1;

	while (calls->open.items[at] != call)
		at--;
	memmove(calls->open.items + at, calls->open.items + at + 1,
		(--calls->open.count - at) * sizeof(struct call *));
	calls->ended(calls->context, call, MAX(end_ns, call->start_ns), unfinished);
	call_free(call);
}

static struct call *find_by_frame(const struct calls *calls, uint64_t frame)
{
	struct call *call;

	if (frame)
		for_each_call(calls, call) if (call->frame == frame) return call;
	return NULL;
}

/*
 * The interpreter goes over all of a function's instructions when it has been entered often enough,
 * and resuming a coroutine counts as that. The hit then comes from further down the function.
 */
static bool is_resumption(const struct call *former, const struct call *call,
			  const struct frame *leaf)
{
	return leaf && former->context == call->context && former->caller == call->caller &&
	       leaf->line > former->start_line && leaf->line > leaf->first_line;
}

bool calls_start(struct calls *calls, const struct raw_request *mark, const struct sample *sample,
		 const struct entry_facts *facts, const struct request_name *name)
{
	struct call *outer = find_by_frame(calls, mark->frames[!mark->entry]);
	struct call *former = find_by_frame(calls, mark->frames[mark->entry]);
	const struct frame *leaf = stack_python_frame(&sample->stack, 0);
	struct call call = {
		.id = ++calls->last_id,
		.outer = outer ? outer->id : 0,
		.name = name,
		.facts = *facts,
		.entry = mark->entry,
		.tid = sample->tid,
		.frame = mark->frames[mark->entry],
		.caller = mark->caller,
		.root = mark->caller ? mark->root : 0,
		.context = mark->context,
		.greenlet = mark->greenlet,
		.start_line = leaf ? leaf->line : 0,
		.start_ns = sample->time_ns,
		.alive_ns = sample->time_ns,
	};

	/* The interpreter may read an instruction again, to specialise it or to jump back to it. */
	if (former && !call_is_coroutine(former) && former->tid == call.tid &&
	    former->caller == call.caller)
		return true;
	if (former && !former->progress && former->context == call.context &&
	    former->alive_ns + REFETCH_NS > call.start_ns)
		return true;
	if (former && is_resumption(former, &call, leaf))
		return true;
	if (former)
		calls_end(calls, former, former->alive_ns, false);
	if (calls->open.count == CALLS_MAX)
		return false;
	vec_push(&calls->open, xmemdup(&call, sizeof(call)));
	return true;
}

static bool hint_fits(const struct call *call, const struct raw_request *mark)
{
	bool same_greenlet = !call->greenlet || call->greenlet == mark->greenlet;

	switch (call->facts.ending) {
	case ENDS_IN_CALLER:
		return call->caller == mark->caller && (call->caller || same_greenlet);
	case ENDS_IN_AWAITER:
		return call->caller == mark->caller && call->context == mark->context;
	case ENDS_IN_CONTEXT:
		return call->context == mark->context;
	default:
		return same_greenlet;
	}
}

void calls_hint_end(struct calls *calls, const struct raw_request *mark, int tid, uint64_t time_ns)
{
	struct call *call;

	for_each_call(calls, call) if (call->tid == tid && call->entry == mark->entry &&
				       hint_fits(call, mark)) return calls_end(calls, call, time_ns,
									       false);
}

void calls_end_absent(struct calls *calls, const struct raw_request *mark, int tid,
		      uint64_t time_ns)
{
	struct call *call;

	for_each_call(calls, call) if (call->facts.ends_late && call->tid == tid &&
				       call->root == mark->root &&
				       mark->frames[call->entry] != call->frame &&
				       (call->root || !call->greenlet))
		calls_end(calls, call, time_ns, false);
}

static bool is_helper(const struct call *call, uint64_t context, uint64_t task)
{
	vec_for_each(&call->helpers, helper)
		if (*helper && (*helper == context || *helper == task))
			return true;
	return false;
}

struct call *calls_owner(const struct calls *calls, const struct raw_request *mark, int tid)
{
	bool has_frame = mark->frames[0] || mark->frames[1];
	struct call *call;

	for_each_call(calls, call)
	{
		if (mark->frames[call->entry] == call->frame)
			return call;
		/* A greenlet that a task has switched to runs in the task's Context. */
		if (!has_frame && call_is_coroutine(call) && !call->finished &&
		    ((mark->context && mark->context == call->context && call->tid == tid) ||
		     is_helper(call, mark->context, mark->task)))
			return call;
	}
	return NULL;
}

struct call *calls_find(const struct calls *calls, uint64_t id)
{
	struct call *call;

	if (id)
		for_each_call(calls, call) if (call->id == id) return call;
	return NULL;
}

void calls_add_part(const struct calls *calls, struct call *call, const struct request_part *part)
{
	struct call *outer = calls_find(calls, call->outer);

	parts_add(&call->parts, part);
	if (outer)
		parts_add(&outer->parts, part);
}

static uint64_t site_of(const struct stack *stack)
{
	const struct frame *site = stack_site(stack);

	return site ? frame_hash(site) : 0;
}

static void count_round_trip(const struct calls *calls, struct call *call,
			     const struct exchange *exchange)
{
	calls_add_part(calls, call,
		       &(struct request_part){ wait_reason_name(WAIT_NETWORK), exchange->peer,
					       .count = 1, .stack = exchange->stack });
}

/* Takes over what the exchange owns. */
static void add_exchange(struct call *call, const struct exchange *exchange)
{
	size_t at = 0;

	while (at < call->exchanges.count && call->exchanges.items[at].socket != exchange->socket)
		at++;
	if (at == EXCHANGES_MAX)
		at = 0;
	if (at < call->exchanges.count) {
		exchange_release(&call->exchanges.items[at]);
		memmove(call->exchanges.items + at, call->exchanges.items + at + 1,
			(--call->exchanges.count - at) * sizeof(*exchange));
	}
	vec_push(&call->exchanges, *exchange);
	call->progress++;
}

void calls_send(struct calls *calls, struct call *call, const struct raw_request *mark,
		const struct sample *sample)
{
	struct exchange exchange = { .socket = mark->socket };

	if (!call && !mark->context &&
	    !(calls->open.count && call_is_coroutine(calls->open.items[0])))
		return;
	exchange.peer = sample->peer ? xstrdup(sample->peer) : NULL;
	exchange.site = site_of(&sample->stack);
	if (call) {
		exchange.stack = stack_copy(&sample->stack);
		return add_exchange(call, &exchange);
	}
	if (calls->strays.count == STRAYS_MAX)
		drop_strays(calls, STRAYS_MAX / 2);
	vec_push(&calls->strays,
		 (struct stray_exchange){ exchange, mark->context, mark->task, sample->time_ns });
}

void calls_reply(struct calls *calls, uint64_t socket)
{
	struct call *call;

	for_each_call(calls, call)
	{
		vec_for_each(&call->exchanges, exchange) {
			if (exchange->socket != socket || exchange->answered)
				continue;
			exchange->answered = true;
			return count_round_trip(calls, call, exchange);
		}
	}
	vec_for_each(&calls->strays, stray)
		stray->exchange.answered |= stray->exchange.socket == socket;
}

void calls_adopt_strays(struct calls *calls, struct call *call, uint64_t since_ns)
{
	vec_for_each(&calls->strays, stray) {
		if (stray->time_ns < MAX(since_ns, call->start_ns) ||
		    !is_helper(call, stray->context, stray->task))
			continue;
		if (stray->exchange.answered)
			count_round_trip(calls, call, &stray->exchange);
		add_exchange(call, &stray->exchange);
		*stray = (struct stray_exchange){ 0 };
	}
}

void calls_adopt_peer(struct calls *calls, struct call *call, uint64_t socket)
{
	vec_for_each(&calls->strays, stray) {
		if (stray->exchange.socket != socket)
			continue;
		stray->exchange.answered = true;
		if (stray->time_ns >= call->start_ns)
			add_exchange(call, &stray->exchange);
		else
			exchange_release(&stray->exchange);
		*stray = (struct stray_exchange){ 0 };
	}
}

/* One that is still unanswered comes first: child tasks may use two peers from the same line. */
const struct exchange *call_exchange_of(const struct call *call,
					const struct suspension *suspension)
{
	const struct exchange *found = NULL;
	uint64_t site = site_of(&suspension->task.stack);

	vec_for_each(&call->exchanges, exchange)
		if ((suspension->socket ? exchange->socket == suspension->socket
					: exchange->site == site) &&
		    (!found || found->answered || !exchange->answered))
			found = exchange;
	return found;
}
