#include "runtime/cpython/tasks.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/cpython/greenlet.h"
#include "runtime/cpython/task_search.h"

#define NAME_CHARACTERS 1024
#define TRIES_MAX 24

struct listing {
	struct task_reader *reader;
	const struct cpython_heap *heap;
	struct task_list *list;
	thread_list threads;
	struct reading reading;
	struct search_cost search_cost;
	size_t pure_python;
};

struct candidate {
	struct task task;
	uint64_t digest;
};

typedef VEC(struct candidate) candidate_list;

static int ascending(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static char *name_of(const struct cpython_heap *heap, uint64_t name)
{
	int64_t number;

	if (cpython_int(heap, name, &number))
		return xasprintf("Task-%" PRId64, number);
	return cpython_text(heap, name, NAME_CHARACTERS) ?: xstrdup("?");
}

/* By the call into asyncio that it is in, or else by the future itself. */
static char *describe_wait(struct listing *listing, const struct stack *stack, uint64_t future)
{
	const struct cpython_heap *heap = listing->heap;
	struct cpython_type type;
	size_t depth = 0;

	if (reader_is_task(listing->reader, future)) {
		uint32_t offset = reader_layout(listing->reader)->task_name;
		char *name = name_of(heap, cpython_word(heap, future + offset));
		char *text = xasprintf("task %s", task_name_merged(name));

		free(name);
		return text;
	}
	while (depth < stack->depth && task_frame_is_plumbing(stack->frames[depth]))
		depth++;
	if (depth)
		return xstrdup(stack->frames[depth - 1]->name);
	if (!cpython_kind(heap, future, &type) || !strcmp(type.name, "_asyncio.Future"))
		return xstrdup("Future");
	return text_printable(strcmp(type.name, "_GatheringFuture") ? type.name : "gather");
}

/* Its `awaited_by` holds addresses until link_tasks(). */
static struct task make_task(struct listing *listing)
{
	const struct reading *reading = &listing->reading;
	struct task task = {
		.id = reading->id,
		.name = name_of(listing->heap, reading->name),
		.state = reading->state,
		.stack = reader_stack(listing->reader, reading, listing->list),
	};

	if (task.state == TASK_WAITING)
		task.waits_for = describe_wait(listing, &task.stack, reading->future);
	vec_for_each(&reading->waiters, waiter)
		vec_push(&task.awaited_by, *waiter);
	return task;
}

static bool read_afresh(struct listing *listing, uint64_t id, bool with_thread)
{
	reader_refresh(listing->reader);
	if (!reader_read_task(listing->reader, id, &listing->reading))
		return false;
	if (with_thread && listing->reading.state == TASK_RUNNING)
		reader_read_running(listing->reader, &listing->threads, &listing->reading);
	return true;
}

/* One that is never the same twice is running, and all that can be trusted is its coroutine. */
static void keep_only_root(struct reading *reading)
{
	uint64_t root = reading->words.count ? reading->words.items[reading->words.count - 1] : 0;

	reading->state = TASK_RUNNING;
	reading->future = 0;
	if (reading->words.count) {
		reading->words.count = 0;
		vec_push(&reading->words, TASK_FRAMES_CUT);
		vec_push(&reading->words, root | OFFSET_NOT_STARTED);
	}
}

static void add_unstable(struct listing *listing, uint64_t id)
{
	for (int tries = 0; tries <= TRIES_MAX; tries++) {
		bool last = tries == TRIES_MAX, pending;
		struct task task;
		uint64_t digest;

		if (!read_afresh(listing, id, !last))
			return;
		if (last)
			keep_only_root(&listing->reading);
		digest = reading_digest(&listing->reading);
		task = make_task(listing);

		pending = read_afresh(listing, id, !last);
		if (pending && last)
			keep_only_root(&listing->reading);
		if (pending && digest == reading_digest(&listing->reading)) {
			vec_push(&listing->list->tasks, task);
			return;
		}
		task_release(&task);
	}
}

/* It has a _state of its own only once it is done. */
static bool is_pure_python(const struct cpython_heap *heap, uint64_t object)
{
	return cpython_attribute(heap, object, "_coro") &&
	       !cpython_attribute(heap, object, "_state");
}

static void read_first(struct listing *listing, const address_list *ids, candidate_list *candidates)
{
	struct reading *reading = &listing->reading;

	reader_refresh(listing->reader);
	vec_for_each(ids, id) {
		if (id > ids->items && *id == id[-1])
			continue;
		if (reader_read_task(listing->reader, *id, reading))
			vec_push(candidates,
				 (struct candidate){ make_task(listing), reading_digest(reading) });
		else if (!reader_is_task(listing->reader, *id))
			listing->pure_python += is_pure_python(listing->heap, *id);
	}
}

/* A new task may have the very addresses that an old one had, but hardly its number too. */
static bool is_unchanged(struct listing *listing, const struct candidate *candidate)
{
	struct reading *reading = &listing->reading;
	bool same = reader_read_task(listing->reader, candidate->task.id, reading) &&
		    reading->state != TASK_RUNNING && reading_digest(reading) == candidate->digest;
	char *name = same ? name_of(listing->heap, reading->name) : NULL;

	same = same && !strcmp(name, candidate->task.name);
	free(name);
	return same;
}

/*
 * All are read once, and then all again. Those that are unchanged were therefore so at one and
 * the same instant. The others are taken one by one, at the end.
 */
static void add_tasks(struct listing *listing, const address_list *ids)
{
	candidate_list candidates = { 0 };
	address_list unstable = { 0 };

	read_first(listing, ids, &candidates);
	reader_refresh(listing->reader);
	vec_for_each(&candidates, candidate) {
		if (is_unchanged(listing, candidate)) {
			vec_push(&listing->list->tasks, candidate->task);
		} else {
			vec_push(&unstable, candidate->task.id);
			task_release(&candidate->task);
		}
	}
	vec_for_each(&unstable, id)
		add_unstable(listing, *id);
	vec_release(&unstable);
	vec_release(&candidates);
}

static bool add_asyncio(struct listing *listing, const struct instance *instance,
			uint64_t interpreter)
{
	address_list ids = { 0 };
	int err;

	if (!instance->interpreter->layout.asyncio.object_span) {
		if (!cpython_module(listing->heap, interpreter, "asyncio.tasks"))
			return false;
		task_list_remark(listing->list, "its asyncio tasks are left out: "
						"only those of CPython 3.11 and later can be read");
		return true;
	}
	err = task_search(listing->reader, instance, interpreter, &listing->search_cost, &ids);
	if (err == -ENOENT)
		return false;
	if (err)
		task_list_remark(listing->list,
				 "some tasks may be missing: "
				 "asyncio's list of them is corrupt or would not hold still");
	vec_sort(&ids, ascending);
	listing->threads.count = 0;
	cpython_threads(listing->heap, interpreter, &listing->threads);
	add_tasks(listing, &ids);
	vec_release(&ids);
	return true;
}

/* Turns the waiters' addresses into indices, without repeats or those that have ended. */
static void link_tasks(struct task_list *list)
{
	struct task *tasks = list->tasks.items;
	const struct task **last_awaited = xcalloc(list->tasks.count + 1, sizeof(*last_awaited));

	_Static_assert(offsetof(struct task, id) == 0, "tasks are ordered as their ids are");
	vec_sort(&list->tasks, ascending);
	vec_for_each(&list->tasks, task) {
		size_t count = 0;

		vec_for_each(&task->awaited_by, id) {
			struct task *waiter =
				bsearch(id, tasks, list->tasks.count, sizeof(*tasks), ascending);

			if (!waiter || last_awaited[waiter - tasks] == task)
				continue;
			last_awaited[waiter - tasks] = task;
			waiter->awaits_task = true;
			task->awaited_by.items[count++] = waiter - tasks;
		}
		task->awaited_by.count = count;
	}
	free(last_awaited);
}

static void remark_on_gaps(const struct listing *listing)
{
	struct task_list *list = listing->list;

	if (reader_met_unfamiliar(listing->reader))
		task_list_remark(list,
				 "its asyncio tasks are left out: "
				 "its _asyncio.Task is not laid out like that of its release");
	if (reader_is_spent(listing->reader))
		task_list_remark(list,
				 "some tasks are left out: there is no end to what they refer to");
	if (reader_left_out_waiters(listing->reader))
		task_list_remark(list,
				 "some waiters are left out: its tasks have too many of them");
	if (listing->pure_python)
		task_list_remark(
			list, "%zu pure-Python task%s left out: only those of _asyncio can be read",
			listing->pure_python, listing->pure_python == 1 ? " is" : "s are");
}

int cpython_tasks(const struct instance *instance, const struct task_query *query,
		  struct task_list *list)
{
	struct listing listing = { .reader = reader_new(instance, query), .list = list };
	address_list interpreters = { 0 };
	bool found = false;

	listing.heap = reader_heap(listing.reader);
	cpython_interpreters(listing.heap, &interpreters);
	vec_for_each(&interpreters, interpreter)
		found |= query->kinds & TASKS_ASYNCIO &&
			 add_asyncio(&listing, instance, *interpreter);
	if (query->kinds & TASKS_GREENLETS && interpreters.count)
		found |= greenlets_add(listing.reader, instance, interpreters.items[0], list);
	link_tasks(list);
	remark_on_gaps(&listing);
	reading_release(&listing.reading);
	vec_release(&listing.threads);
	vec_release(&interpreters);
	reader_free(listing.reader);

	/* What was read of a process that has gone since may be any part of the truth. */
	if (!memory_word(&instance->memory,
			 instance->anchor +
				 instance->interpreter->layout.cpython.runtime_interpreters))
		return -ESRCH;
	return found ? 0 : -ENOENT;
}
