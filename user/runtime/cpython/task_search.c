#include "runtime/cpython/task_search.h"

#include <unistd.h>

#define TASKS_MAX (1 << 22)
#define SET_SLOTS_MAX (4 * TASKS_MAX)
#define STEPS_MAX (2 * TASKS_MAX) /* each is a task, a thread, or so many slots of a set */
#define SLOTS_PER_STEP 32
#define TRIES_MAX 64
#define RETRIES_MAX (2 * TRIES_MAX)
#define BACK_OFF_US 200

struct search {
	struct cpython_heap heap; /* with no pages kept, for what changes */
	const struct cpython_heap *paged;
	address_list *tasks;
	struct search_cost *cost;
	bool whole;
};

struct set_head {
	uint64_t used, mask, table;
};

struct set_slot {
	uint64_t key;
	int64_t hash; /* -1 where an item has been removed */
};

static struct set_head read_set_head(const struct cpython_heap *heap, uint64_t set)
{
	return (struct set_head){
		cpython_word(heap, set + heap->layout.set_used),
		cpython_word(heap, set + heap->layout.set_mask),
		cpython_word(heap, set + heap->layout.set_table),
	};
}

static bool may_go_on(struct search *search)
{
	search->whole &= search->cost->steps <= STEPS_MAX;
	return search->cost->steps <= STEPS_MAX;
}

/* False when a container that keeps changing, or is corrupt, has had enough tries. */
static bool try_again(struct search *search, int tries)
{
	if (tries == TRIES_MAX || search->cost->retries == RETRIES_MAX || !may_go_on(search)) {
		search->whole = false;
		return false;
	}
	search->cost->retries++;
	usleep(BACK_OFF_US * tries);
	return true;
}

/* An item stays in its slot unless the table is being rebuilt, and then some are missing. */
static bool try_set(struct search *search, uint64_t set, address_list *items)
{
	struct set_head before = read_set_head(&search->heap, set), after;
	size_t count = MIN(before.mask, SET_SLOTS_MAX) + 1;
	struct set_slot *slots = xcalloc(count, sizeof(*slots));

	items->count = 0;
	search->cost->steps += count / SLOTS_PER_STEP;
	if (memory_read(&search->heap.instance->memory, before.table, slots,
			count * sizeof(*slots)))
		count = 0;
	after = read_set_head(&search->heap, set);
	for (size_t at = 0; at < count && items->count < TASKS_MAX; at++)
		if (slots[at].key && slots[at].hash != -1)
			vec_push(items, slots[at].key);
	free(slots);
	return before.table == after.table && before.mask == after.mask &&
	       items->count >= MIN(before.used, after.used);
}

/* A set of tasks, or a WeakSet. */
static void add_set(struct search *search, uint64_t set)
{
	const struct cpython_heap *heap = search->paged;
	bool weak = cpython_kind(heap, set, NULL) != OBJECT_SET;
	address_list items = { 0 };

	if (weak)
		set = cpython_attribute(heap, set, "data");
	if (cpython_kind(heap, set, NULL) != OBJECT_SET || !may_go_on(search))
		return;
	for (int tries = 1; !try_set(search, set, &items); tries++)
		if (!try_again(search, tries))
			break;
	search->cost->steps += items.count;
	vec_for_each(&items, item)
		vec_push(search->tasks,
			 weak ? cpython_word(&search->heap, *item + heap->layout.object_body)
			      : *item);
	vec_release(&items);
}

/*
 * A list has its newest task last, and is read backwards. Should a node be freed and used again
 * under our feet, that leads back to the newest, where going forwards would skip to the end.
 */
static bool try_list(struct search *search, uint64_t head, uint32_t node_offset)
{
	uint64_t node = cpython_word(&search->heap, head + 8), mark = 0;

	for (size_t steps = 0; node != head; steps++) {
		if (!node || node == mark || search->cost->steps++ > STEPS_MAX)
			return false;
		if (!(steps & (steps + 1)))
			mark = node;
		vec_push(search->tasks, node - node_offset);
		node = cpython_word(&search->heap, node + 8);
	}
	return true;
}

static void add_list(struct search *search, uint64_t head, uint32_t node_offset)
{
	size_t before = search->tasks->count;

	for (int tries = 1; !try_list(search, head, node_offset) && try_again(search, tries);
	     tries++)
		search->tasks->count = before;
}

int task_search(struct task_reader *reader, const struct instance *instance, uint64_t interpreter,
		struct search_cost *cost, address_list *tasks)
{
	static const char *const sets[] = { "_eager_tasks", "_scheduled_tasks", "_all_tasks" };
	struct search search = { cpython_heap_of(instance), reader_heap(reader), tasks, cost,
				 true };
	uint64_t module = cpython_module(search.paged, interpreter, "asyncio.tasks");
	const struct task_layout *layout = reader_layout(reader);
	thread_list threads = { 0 };

	if (!module)
		return -ENOENT;

	/* From 3.14 these hold only the tasks that are written in Python. */
	for (size_t at = 0; at < ARRAY_SIZE(sets); at++)
		add_set(&search, cpython_attribute(search.paged, module, sets[at]));
	if (layout->task_node && may_go_on(&search)) {
		cpython_threads(&search.heap, interpreter, &threads);
		cost->steps += threads.count;
		vec_for_each(&threads, thread)
			add_list(&search, thread->state + layout->thread_tasks, layout->task_node);
		/* A thread that ends leaves its tasks to the interpreter. */
		add_list(&search, interpreter + layout->interpreter_tasks, layout->task_node);
	}
	vec_release(&threads);
	return search.whole ? 0 : -EAGAIN;
}
