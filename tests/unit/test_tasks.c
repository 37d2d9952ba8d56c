/* The await graph: its folding and its cycles, on random graphs too, and the stacks it gives. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "print/tasks.h"
#include "runtime/cpython/asyncio.h"

#define RANDOM_TASKS 12

static void add(struct task_list *list, const char *name)
{
	vec_push(&list->tasks, (struct task){ .id = list->tasks.count + 1, .name = xstrdup(name) });
}

static void awaits(struct task_list *list, size_t waiter, size_t awaited)
{
	vec_push(&list->tasks.items[awaited].awaited_by, waiter);
}

static void only_serial_numbers_merge(void **state)
{
	assert_string_equal(task_name_merged("Task-17"), "Task-N");
	assert_string_equal(task_name_merged("Task-"), "Task-");
	assert_string_equal(task_name_merged("Task-1a"), "Task-1a");
	assert_string_equal(task_name_merged("worker-17"), "worker-17");
}

/* The tasks that these nodes stand for, with the copies that were folded away. */
static size_t count_tasks(const struct task_graph *graph, const index_list *nodes)
{
	size_t count = 0;

	vec_for_each(nodes, node)
		count += graph->nodes[*node].copies * graph->nodes[*node].size;
	return count;
}

static void check_graph(const struct task_list *list, bool reaches[][RANDOM_TASKS])
{
	struct process process = { .runtime = "CPython", .version = "3", .command_line = "" };
	struct task_graph graph;
	bool cyclic = false;
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	task_graph_build(&graph, list);
	assert_int_equal(count_tasks(&graph, &graph.roots), RANDOM_TASKS);
	for (size_t at = 0; at < RANDOM_TASKS; at++) {
		assert_int_equal(graph.nodes[at].size,
				 1 + count_tasks(&graph, &graph.nodes[at].children));
		assert_int_equal(graph.nodes[at].in_cycle, reaches[at][at]);
		cyclic |= reaches[at][at];
	}
	tasks_print(out, &process, &graph, false);
	fclose(out);
	assert_int_equal(!!strstr(text, "Await cycle:"), cyclic);
	free(text);
	task_graph_release(&graph);
}

static void any_graph_keeps_every_task_and_shows_its_cycles(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 2000; round++) {
		bool reaches[RANDOM_TASKS][RANDOM_TASKS] = { 0 };
		struct task_list list = { 0 };

		for (size_t at = 0; at < RANDOM_TASKS; at++)
			add(&list, rand_r(&seed) % 4 ? "Task-1" : "named");
		for (int edges = rand_r(&seed) % 16; edges--;) {
			size_t from = rand_r(&seed) % RANDOM_TASKS,
			       to = rand_r(&seed) % RANDOM_TASKS;

			awaits(&list, from, to);
			reaches[from][to] = true;
		}
		for (size_t via = 0; via < RANDOM_TASKS; via++)
			for (size_t from = 0; from < RANDOM_TASKS; from++)
				for (size_t to = 0; to < RANDOM_TASKS; to++)
					reaches[from][to] |= reaches[from][via] && reaches[via][to];
		check_graph(&list, reaches);
		task_list_release(&list);
	}
}

static void a_ring_of_any_length_is_one_cycle(void **state)
{
	const size_t count = 100000;
	struct task_list list = { 0 };
	struct task_graph graph;
	frame_list frames = { 0 };

	for (size_t at = 0; at < count; at++)
		add(&list, "Task-1");
	for (size_t at = 0; at < count; at++)
		awaits(&list, at, (at + 1) % count);
	task_graph_build(&graph, &list);
	assert_int_equal(graph.cycle_count, 1);
	assert_int_equal(graph.cycles.items[0].count, count);

	task_list_stack(&list, list.tasks.items, &frames);
	assert_int_equal(frames.count, TASK_CHAIN_MAX + 1);
	assert_string_equal(frames.items[0]->name, "[task Task-N]");
	assert_ptr_equal(frames.items[TASK_CHAIN_MAX], &frame_truncated);
	vec_release(&frames);
	task_graph_release(&graph);
	task_list_release(&list);
}

static void exports_that_point_outside_their_object_are_refused(void **state)
{
	const struct asyncio_exports sound = { 168,    136,   96,  108, 109, 128, 152,
					       225864, 10880, 936, 864, 872, 880 };
	struct task_layout layout = { 0 };

	assert_true(asyncio_exports_apply(&sound, &layout));
	assert_int_equal(layout.future_state, 104);
	assert_int_equal(layout.task_waiter, 120);
	for (size_t at = 0; at < sizeof(sound); at += sizeof(uint64_t)) {
		struct asyncio_exports spoiled = sound;
		struct task_layout kept = layout;

		memset((char *)&spoiled + at, 0x08, sizeof(uint64_t));
		assert_int_equal(asyncio_exports_apply(&spoiled, &kept),
				 at == offsetof(struct asyncio_exports, thread_loop));
		assert_memory_equal(&kept, &layout, sizeof(layout));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_serial_numbers_merge),
		cmocka_unit_test(any_graph_keeps_every_task_and_shows_its_cycles),
		cmocka_unit_test(a_ring_of_any_length_is_one_cycle),
		cmocka_unit_test(exports_that_point_outside_their_object_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
