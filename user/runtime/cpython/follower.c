/*
 * A request is followed downwards from its entry, so the cost does not depend on how many other
 * tasks there are. The process runs meanwhile, so each chain of coroutines is read twice.
 */
#include "runtime/cpython/follower.h"

#include <string.h>

#include "model/stack.h"
#include "runtime/cpython/greenlet.h"
#include "runtime/cpython/locals.h"
#include "runtime/cpython/program.h"
#include "runtime/cpython/transport.h"

#define BRANCHES_MAX 16
#define CHILDREN_MAX 256
#define INNERMOST_SEARCHED 6

enum awaited {
	AWAITS_TASKS,
	AWAITS_THREAD, /* known by the Context that it runs in */
	AWAITS_TRANSPORT,
};

/* The coroutines that wait through a future that does not say for what. */
static const struct handover {
	const char *file, *name;
	const char *variable, *attribute; /* lead to what is awaited */
	enum awaited awaited;
} handovers[] = {
	{ "/asyncio/tasks.py", "wait_for", .variable = "fut" },
	{ "/asyncio/tasks.py", "_wait", .variable = "fs" },
	{ "/asyncio/taskgroups.py", NULL, "self", .attribute = "_tasks" },
	{ "/anyio/_backends/_asyncio.py", "__aexit__", "self", .attribute = "_tasks" },
	{ "/starlette/middleware/base.py", "call_next", "task_group", .attribute = "_tasks" },
	{ "/asyncio/threads.py", "to_thread", "ctx", .awaited = AWAITS_THREAD },
	{ "/anyio/_backends/_asyncio.py", "run_sync_in_worker_thread", "context",
	  .awaited = AWAITS_THREAD },
	{ "/asgiref/sync.py", "__call__", "context", .awaited = AWAITS_THREAD },
	{ "/django/core/handlers/asgi.py", "handle", .variable = "tasks" },
	{ "/asyncio/streams.py", "_wait_for_data", "self", "_transport", AWAITS_TRANSPORT },
	{ "/anyio/_backends/_asyncio.py", "receive", "self", "_transport", AWAITS_TRANSPORT },
};

struct follower {
	const struct instance *instance;
	const struct task_query *query;
	struct task_reader *reader;
	const struct cpython_heap *heap;
	struct reading reading;
	address_list frames; /* of the reading, outermost first */
};

/* A coroutine that is still to be read, and the stack of those that wait for it. */
struct branch {
	uint64_t coroutine;
	struct stack above;
};

typedef VEC(struct branch) branch_list;

struct follower *follower_new(const struct instance *instance, const struct task_query *query)
{
	return xmemdup(&(struct follower){ .instance = instance, .query = query },
		       sizeof(struct follower));
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	reading_release(&follower->reading);
	vec_release(&follower->frames);
	reader_free(follower->reader);
	free(follower);
}

static void refresh(struct follower *follower)
{
	if (!follower->reader || reader_is_spent(follower->reader)) {
		reader_free(follower->reader);
		follower->reader = reader_new(follower->instance, follower->query);
		follower->heap = reader_heap(follower->reader);
	}
	reader_refresh(follower->reader);
}

static struct stack stack_join(const struct stack *inner, const struct stack *outer)
{
	struct stack stack = { xcalloc(inner->depth + outer->depth + 1, sizeof(struct frame *)),
			       0 };

	for (size_t at = 0; at < inner->depth + outer->depth; at++)
		stack.frames[stack.depth++] =
			at < inner->depth ? inner->frames[at] : outer->frames[at - inner->depth];
	return stack;
}

static bool is_some_threads(const struct follower *follower, const struct request_plan *plan,
			    uint64_t context)
{
	address_list interpreters = { 0 };
	thread_list threads = { 0 };
	bool found = false;

	cpython_interpreters(follower->heap, &interpreters);
	if (context && interpreters.count)
		cpython_threads(follower->heap, interpreters.items[0], &threads);
	vec_for_each(&threads, thread)
		found |= cpython_word(follower->heap, thread->state + plan->thread_context) ==
			 context;
	vec_release(&threads);
	vec_release(&interpreters);
	return found;
}

/* The row for one of the innermost frames of the reading, and the object that it leads to. */
static const struct handover *find_handover(const struct follower *follower,
					    const struct stack *stack, uint64_t *object)
{
	const address_list *frames = &follower->frames;

	for (size_t at = 0;
	     stack->depth == frames->count && at < MIN(stack->depth, INNERMOST_SEARCHED); at++) {
		for (const struct handover *row = handovers;
		     row < handovers + ARRAY_SIZE(handovers); row++) {
			if (!frame_is(stack->frames[at], row->file, row->name))
				continue;
			*object =
				cpython_local(follower->heap, frames->items[frames->count - 1 - at],
					      row->variable);
			if (row->attribute)
				*object =
					cpython_attribute(follower->heap, *object, row->attribute);
			return row;
		}
	}
	return NULL;
}

/* `object` is a task, what gather() made of several, or a collection. False if none is pending. */
static bool add_children(struct follower *follower, uint64_t object, const struct stack *stack,
			 branch_list *branches, struct request_standing *standing)
{
	uint64_t gathered = cpython_attribute(follower->heap, object, "_children");
	size_t before = branches->count;
	address_list tasks = { 0 };

	if (cpython_items(follower->heap, gathered ?: object, CHILDREN_MAX, &tasks) < 0)
		vec_push(&tasks, object);
	vec_for_each(&tasks, task) {
		uint64_t coroutine = reader_task_coroutine(follower->reader, *task);

		if (!coroutine || branches->count == BRANCHES_MAX)
			continue;
		vec_push(branches,
			 (struct branch){ coroutine, stack_join(stack, &(struct stack){ 0 }) });
		vec_push(&standing->helpers, *task);
	}
	vec_release(&tasks);
	return branches->count > before;
}

/* Takes the reading as what the request waits for, or else goes on to its children. */
static void take_branch(struct follower *follower, const struct request_plan *plan,
			branch_list *branches, size_t index, struct request_standing *standing)
{
	const struct reading *reading = &follower->reading;
	struct stack own = reader_stack(follower->reader, reading, &standing->frames);
	struct suspension suspension = { .task = { .state = reading->state,
						   .stack = stack_join(
							   &own, &branches->items[index].above) } };
	const struct stack *stack = &suspension.task.stack;
	uint64_t object = 0;
	const struct handover *handover = find_handover(follower, &own, &object);

	free(own.frames);
	if (handover && handover->awaited == AWAITS_TRANSPORT) {
		suspension.socket = transport_socket(follower->heap, object);
	} else if (handover && handover->awaited == AWAITS_THREAD) {
		suspension.in_thread = is_some_threads(follower, plan, object);
		vec_push(&standing->helpers, object);
	} else if (reading->state == TASK_WAITING &&
		   (add_children(follower, reading->future, stack, branches, standing) ||
		    add_children(follower, object, stack, branches, standing))) {
		task_release(&suspension.task);
		return;
	}
	vec_push(&standing->suspensions, suspension);
}

static bool read_coroutine(struct follower *follower, uint64_t coroutine)
{
	refresh(follower);
	return reader_read_coroutine(follower->reader, coroutine, &follower->reading,
				     &follower->frames);
}

static void follow_coroutine(struct follower *follower, const struct request_handle *request,
			     uint64_t root, struct request_standing *standing)
{
	branch_list branches = { 0 };

	standing->state = STANDING_SUSPENDED;
	vec_push(&branches, (struct branch){ .coroutine = root });
	for (size_t at = 0; at < branches.count && standing->state == STANDING_SUSPENDED; at++) {
		uint64_t digest;

		if (!read_coroutine(follower, branches.items[at].coroutine))
			continue;
		if (follower->reading.state == TASK_RUNNING) {
			standing->state = STANDING_RUNNING;
			break;
		}
		digest = reading_digest(&follower->reading);
		if (read_coroutine(follower, branches.items[at].coroutine) &&
		    reading_digest(&follower->reading) == digest)
			take_branch(follower, request->plan, &branches, at, standing);
		else
			standing->state = STANDING_UNKNOWN;
	}
	vec_for_each(&branches, branch)
		free(branch->above.frames);
	vec_release(&branches);
}

static bool read_greenlet(struct follower *follower, const struct request_handle *request)
{
	uint64_t frame;

	refresh(follower);
	frame = greenlet_parked_frame(follower->heap, &request->plan->greenlets, request->greenlet);
	return frame && reader_read_frames(follower->reader, frame, &follower->reading);
}

static void follow_greenlet(struct follower *follower, const struct request_handle *request,
			    struct request_standing *standing)
{
	struct suspension suspension = { .task.state = TASK_WAITING };
	uint64_t digest;

	if (memory_word(&follower->instance->memory, request->plan->greenlets.state + 8) ==
	    request->greenlet) {
		standing->state = STANDING_RUNNING;
		return;
	}
	if (!read_greenlet(follower, request))
		return;
	digest = reading_digest(&follower->reading);
	if (!read_greenlet(follower, request) || reading_digest(&follower->reading) != digest)
		return;
	suspension.task.stack =
		reader_stack(follower->reader, &follower->reading, &standing->frames);
	vec_push(&standing->suspensions, suspension);
	standing->state = STANDING_SUSPENDED;
}

bool follower_has_finished(struct follower *follower, const struct request_handle *request)
{
	const struct instance *instance = follower->instance;
	const struct layout *layout = &instance->interpreter->layout;
	uint64_t code = memory_word(&instance->memory, request->frame + layout->cpython.frame_code);
	uint8_t state =
		memory_word(&instance->memory, request->frame - layout->asyncio.generator_frame +
						       layout->asyncio.generator_state);

	/* From 3.14 the lowest bits of a frame's reference to its code are tags. */
	return layout->asyncio.object_span &&
	       (code / 4 != request->code / 4 || (state != layout->asyncio.state_awaiting &&
						  state != layout->asyncio.state_running));
}

void follower_read(struct follower *follower, const struct request_handle *request,
		   struct request_standing *standing)
{
	const struct asyncio_layout *layout = &follower->instance->interpreter->layout.asyncio;

	if (request->greenlet)
		follow_greenlet(follower, request, standing);
	else if (follower_has_finished(follower, request))
		standing->state = STANDING_FINISHED;
	else if (layout->object_span)
		follow_coroutine(follower, request, request->frame - layout->generator_frame,
				 standing);
}
