/* A chain of tasks may be of any length, so nothing here recurses. */
#include "print/task_graph.h"

#include <string.h>

#define NONE SIZE_MAX
#define FINISHED (SIZE_MAX - 1)

struct visit {
	size_t task, next; /* which of its waiters is to be followed next */
	size_t low;	   /* the first place in `open` that has been reached again from here */
};

typedef VEC(struct visit) visit_list;

/* Tarjan's search for strongly connected components. */
struct search {
	visit_list path;
	index_list open; /* the tasks whose component is not complete, in order of first sight */

	/* Where each task is in those two; NONE before that, and FINISHED after. */
	size_t *depths, *places;
};

/* The path runs from the awaited to the waiter, so a cycle reads backwards along it. */
static void add_cycle(struct task_graph *graph, const visit_list *path, size_t first)
{
	index_list cycle = { 0 };

	if (graph->cycle_count++ >= TASK_CYCLES_MAX)
		return;
	for (size_t at = path->count; at-- > first;)
		vec_push(&cycle, path->items[at].task);
	vec_push(&graph->cycles, cycle);
}

static void enter(struct search *search, size_t task)
{
	search->depths[task] = search->path.count;
	search->places[task] = search->open.count;
	vec_push(&search->path, (struct visit){ task, 0, NONE });
	vec_push(&search->open, task);
}

static void leave(struct search *search, struct task_graph *graph)
{
	struct visit *top = &search->path.items[--search->path.count];
	size_t place = search->places[top->task];

	graph->nodes[top->task].in_cycle = top->low <= place;
	search->depths[top->task] = FINISHED;
	if (top->low < place) {
		top[-1].low = MIN(top[-1].low, top->low);
		return;
	}
	while (search->open.count > place)
		search->places[search->open.items[--search->open.count]] = FINISHED;
}

static void search_from(struct search *search, struct task_graph *graph, size_t start)
{
	enter(search, start);
	while (search->path.count) {
		struct visit *top = &search->path.items[search->path.count - 1];
		const struct task *task = &graph->list->tasks.items[top->task];
		size_t waiter;

		if (top->next == task->awaited_by.count) {
			leave(search, graph);
			continue;
		}
		waiter = task->awaited_by.items[top->next++];
		if (search->places[waiter] == NONE) {
			enter(search, waiter);
			continue;
		}
		top->low = MIN(top->low, search->places[waiter]);
		if (search->depths[waiter] != FINISHED)
			add_cycle(graph, &search->path, search->depths[waiter]);
	}
}

static size_t *indices_new(size_t count)
{
	return memset(xcalloc(count + 1, sizeof(size_t)), 0xff, count * sizeof(size_t));
}

static void find_cycles(struct task_graph *graph)
{
	size_t count = graph->list->tasks.count;
	struct search search = { .depths = indices_new(count), .places = indices_new(count) };

	for (size_t at = 0; at < count; at++)
		if (search.places[at] == NONE)
			search_from(&search, graph, at);
	vec_release(&search.path);
	vec_release(&search.open);
	free(search.depths);
	free(search.places);
}

/* Hangs each task under its first waiter, except where that would close a ring. */
static void plant_trees(struct task_graph *graph)
{
	size_t count = graph->list->tasks.count, *reached_from = indices_new(count);

	for (size_t start = 0; start < count; start++) {
		for (size_t at = start; reached_from[at] == NONE;) {
			const struct task *task = &graph->list->tasks.items[at];
			size_t waiter = task->awaited_by.count ? task->awaited_by.items[0] : NONE;

			reached_from[at] = start;
			if (waiter == NONE || reached_from[waiter] == start) {
				vec_push(&graph->roots, at);
				if (waiter != NONE)
					graph->nodes[waiter].closes_cycle = true;
				break;
			}
			vec_push(&graph->nodes[waiter].children, at);
			at = waiter;
		}
	}
	free(reached_from);
}

static int by_shape(const void *left, const void *right, void *context)
{
	const struct task_node *nodes = ((const struct task_graph *)context)->nodes;
	uint64_t a = nodes[*(const size_t *)left].shape, b = nodes[*(const size_t *)right].shape;

	return (a > b) - (a < b);
}

static int by_weight(const void *left, const void *right, void *context)
{
	const struct task_graph *graph = context;
	size_t a = *(const size_t *)left, b = *(const size_t *)right;
	size_t weight_a = graph->nodes[a].copies * graph->nodes[a].size;
	size_t weight_b = graph->nodes[b].copies * graph->nodes[b].size;

	if (weight_a != weight_b)
		return weight_a < weight_b ? 1 : -1;
	return strverscmp(graph->list->tasks.items[a].name, graph->list->tasks.items[b].name);
}

/* Leaves one sibling of each shape, and adds them all to their parent's shape and size. */
static void fold(struct task_graph *graph, index_list *siblings, struct task_node *parent)
{
	struct task_node *kept = NULL;
	size_t count = 0;

	if (!siblings->count)
		return;
	qsort_r(siblings->items, siblings->count, sizeof(size_t), by_shape, graph);
	vec_for_each(siblings, index) {
		struct task_node *node = &graph->nodes[*index];

		if (!kept || node->shape != kept->shape) {
			kept = node;
			siblings->items[count++] = *index;
		}
		kept->copies++;
		parent->shape = hash_number(parent->shape + node->shape);
		parent->size += node->size;
	}
	siblings->count = count;
	qsort_r(siblings->items, count, sizeof(size_t), by_weight, graph);
}

/* Of all that is shown of a task. The list has one copy of each frame. */
static uint64_t shape_of(const struct task *task, const struct task_node *node)
{
	uint64_t facts[] = { task->state, task->greenlet, task->awaited_by.count, node->in_cycle,
			     node->closes_cycle };
	uint64_t hash = hash_bytes(facts, sizeof(facts), 0);

	hash = hash_text(task_name_merged(task->name), hash_text(task->waits_for, hash));
	if (!task->stack.depth)
		return hash;
	return hash_bytes(task->stack.frames, task->stack.depth * sizeof(struct frame *), hash);
}

static void fold_trees(struct task_graph *graph)
{
	index_list order = { 0 }; /* parents before their children */

	vec_for_each(&graph->roots, root)
		vec_push(&order, *root);
	for (size_t at = 0; at < order.count; at++)
		vec_for_each(&graph->nodes[order.items[at]].children, child)
			vec_push(&order, *child);
	for (size_t at = order.count; at--;) {
		struct task_node *node = &graph->nodes[order.items[at]];

		node->shape = shape_of(&graph->list->tasks.items[order.items[at]], node);
		node->size = 1;
		fold(graph, &node->children, node);
	}
	fold(graph, &graph->roots, &(struct task_node){ 0 });
	vec_release(&order);
}

void task_graph_build(struct task_graph *graph, const struct task_list *list)
{
	*graph = (struct task_graph){
		.list = list,
		.nodes = xcalloc(list->tasks.count + 1, sizeof(*graph->nodes)),
	};
	find_cycles(graph);
	plant_trees(graph);
	fold_trees(graph);
}

void task_graph_release(struct task_graph *graph)
{
	for (size_t at = 0; at < graph->list->tasks.count; at++)
		vec_release(&graph->nodes[at].children);
	vec_for_each(&graph->cycles, cycle)
		vec_release(cycle);
	vec_release(&graph->cycles);
	vec_release(&graph->roots);
	free(graph->nodes);
}
