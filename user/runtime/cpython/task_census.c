#include "runtime/cpython/task_census.h"

#include <unistd.h>

#define TASKS_MAX (1 << 22)
#define SET_SLOTS_MAX (4 * TASKS_MAX)
#define TRIES_MAX 64
#define BACK_OFF_US 200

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

/* An item stays in its slot unless the table is being rebuilt, and then some are missing. */
static bool try_set(const struct cpython_heap *heap, uint64_t set, address_list *items)
{
	struct set_head before = read_set_head(heap, set), after;
	size_t count = MIN(before.mask, SET_SLOTS_MAX) + 1;
	struct set_slot *slots = xcalloc(count, sizeof(*slots));

	items->count = 0;
	if (memory_read(&heap->instance->memory, before.table, slots, count * sizeof(*slots)))
		count = 0;
	after = read_set_head(heap, set);
	for (size_t at = 0; at < count; at++)
		if (slots[at].key && slots[at].hash != -1)
			vec_push(items, slots[at].key);
	free(slots);
	return before.table == after.table && before.mask == after.mask &&
	       items->count >= MIN(before.used, after.used);
}

/* A set of tasks, or a WeakSet. */
static void add_set(const struct cpython_heap *heap, uint64_t set, address_list *tasks)
{
	bool weak = cpython_kind(heap, set, NULL) != OBJECT_SET;
	address_list items = { 0 };

	if (weak)
		set = cpython_attribute(heap, set, "data");
	if (cpython_kind(heap, set, NULL) != OBJECT_SET)
		return;
	for (int tries = 1; !try_set(heap, set, &items) && tries < TRIES_MAX; tries++)
		usleep(BACK_OFF_US * tries);
	vec_for_each(&items, item)
		vec_push(tasks,
			 weak ? cpython_word(heap, *item + heap->layout.object_body) : *item);
	vec_release(&items);
}

/*
 * A list has its newest task last, and is read backwards. Should a node be freed and used again
 * under our feet, that leads back to the newest, where going forwards would skip to the end.
 */
static bool try_list(struct task_reader *reader, const struct memory *memory, uint64_t head,
		     address_list *tasks)
{
	uint64_t node = memory_word(memory, head + 8), mark = 0;
	uint32_t offset = reader_layout(reader)->task_node;

	for (size_t steps = 0; node != head; steps++) {
		if (!node || node == mark || tasks->count == TASKS_MAX)
			return false;
		if (!(steps & (steps + 1)))
			mark = node;
		vec_push(tasks, node - offset);
		node = memory_word(memory, node + 8);
	}
	return true;
}

static void add_list(struct task_reader *reader, const struct memory *memory, uint64_t head,
		     address_list *tasks)
{
	size_t before = tasks->count;

	for (int tries = 1; !try_list(reader, memory, head, tasks) && tries < TRIES_MAX; tries++) {
		tasks->count = before;
		usleep(BACK_OFF_US * tries);
	}
}

bool task_census_take(struct task_reader *reader, const struct instance *instance,
		      uint64_t interpreter, address_list *tasks)
{
	static const char *const sets[] = { "_eager_tasks", "_scheduled_tasks", "_all_tasks" };
	const struct cpython_heap *paged = reader_heap(reader), live = cpython_heap_of(instance);
	uint64_t module = cpython_module(paged, interpreter, "asyncio.tasks");
	const struct task_layout *layout = reader_layout(reader);
	thread_list threads = { 0 };

	if (!module)
		return false;

	/* From 3.14 these hold only the tasks that are written in Python. */
	for (size_t at = 0; at < ARRAY_SIZE(sets); at++)
		add_set(&live, cpython_attribute(paged, module, sets[at]), tasks);
	if (!layout->task_node)
		return true;

	/* A thread that ends leaves its tasks to the interpreter. */
	cpython_threads(&live, interpreter, &threads);
	vec_for_each(&threads, thread)
		add_list(reader, &instance->memory, thread->state + layout->thread_tasks, tasks);
	add_list(reader, &instance->memory, interpreter + layout->interpreter_tasks, tasks);
	vec_release(&threads);
	return true;
}
