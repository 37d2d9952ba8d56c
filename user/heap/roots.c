/*
 * Starts a walk from the modules, the tasks, the greenlets, the threads' frames and the state of
 * the interpreter. What lasts goes before what comes and goes, so that an object keeps its path
 * from one walk to the next.
 */
#include <limits.h>
#include <string.h>

#include "heap/walk.h"
#include "model/library.h"
#include "runtime/cpython/greenlet.h"
#include "runtime/cpython/task_search.h"

#define STATE_BYTES_MAX (1 << 20) /* the target says how large its states are */
#define MODULES_MAX 65536
#define NAME_CHARACTERS 256
#define INTERPRETERS_MAX 64
#define MAIN_FRAMES 2 /* The script's own frame and the function that it calls seldom return. */

static struct node *root_node(struct walker *walk, const struct path_step *step)
{
	return tree_child(walk->tree, walk->tree->nodes.items[0], step);
}

const struct path_step *step_for_module(struct walker *walk, const struct module *module)
{
	return tree_step(walk->tree, module->in_library ? COST_LIBRARY : 0, STEP_GROUP, "%s",
			 module->name);
}

static bool is_library(struct walker *walk, uint64_t dict)
{
	char *path =
		cpython_text(&walk->heap, cpython_lookup(&walk->heap, dict, "__file__"), PATH_MAX);
	bool in_library = !path || frame_in_library(&(struct frame){ .path = path });

	free(path);
	return in_library;
}

/* A module may be in sys.modules under several names, of which __name__ is its own. */
static void add_module(struct walker *walk, const struct cpython_entry *entry)
{
	const struct cpython_heap *heap = &walk->heap;
	struct module module = { entry->value, .dict = walk_body(walk, entry->value) };

	if (cpython_kind(heap, module.dict, NULL) != OBJECT_DICT)
		return;
	module.name =
		cpython_text(heap, cpython_lookup(heap, module.dict, "__name__"), NAME_CHARACTERS);
	if (!module.name)
		return;
	module.in_library = strcmp(module.name, "__main__") && is_library(walk, module.dict);
	vec_push(&walk->modules, module);
}

static void find_modules(struct walker *walk, const address_list *interpreters)
{
	entry_list entries = { 0 };

	vec_for_each(interpreters, interpreter)
		cpython_entries(&walk->heap, cpython_modules(&walk->heap, *interpreter),
				MODULES_MAX - entries.count, &entries);
	vec_for_each(&entries, entry)
		add_module(walk, entry);
	vec_for_each(&walk->modules, module) {
		table_insert(&walk->modules_by_dict, hash_number(module->dict), module);
		table_insert(&walk->modules_by_name, hash_text(module->name, 0), module);
	}
	vec_release(&entries);
}

/*
 * Of two paths that cost the same, the earlier wins. sys.modules is in the order in which imports
 * finished, so the module that defines a name is before those that import it, except for __main__.
 */
static int turn_of(const struct module *module)
{
	return module->in_library ? 2 : !strcmp(module->name, "__main__");
}

static void visit_modules(struct walker *walk)
{
	struct claim {
		struct object module, dict;
		int turn;
	};
	VEC(struct claim) claims = { 0 };

	vec_for_each(&walk->modules, module) {
		struct node *node = root_node(walk, step_for_module(walk, module));
		struct claim claim = { .turn = turn_of(module) };

		if (walk_claim(walk, module->object, KIND_MODULE, node, &claim.module) &&
		    walk_claim(walk, module->dict, KIND_DICT, node, &claim.dict))
			vec_push(&claims, claim);
	}
	for (int turn = 0; turn <= 2; turn++)
		vec_for_each(&claims, claim)
			if (claim->turn == turn)
				module_visit_variables(walk, &claim->dict);
	vec_for_each(&claims, claim)
		object_visit(walk, &claim->module);
	vec_release(&claims);
}

/* asyncio holds its tasks weakly, so those that nothing else names go by their coroutines. */
static void follow_task(struct walker *walk, uint64_t task, const struct type *type,
			struct node *tasks)
{
	char *name = NULL;

	vec_for_each(&type->fields, field) {
		uint64_t word = walk_word(walk, task + field->offset);

		if (!name && walk_is(walk, word, KIND_GENERATOR))
			name = cpython_text(&walk->heap,
					    walk_word(walk, word + walk->layout.generator_name),
					    NAME_CHARACTERS);
	}
	walk_follow(walk, task, tasks, tree_step(walk->tree, 0, 0, "[%s]", name ?: "*"));
	free(name);
}

static void visit_tasks(struct walker *walk, struct task_reader *reader, uint64_t interpreter)
{
	struct node *node = root_node(
		walk, tree_step(walk->tree, COST_TASK, STEP_GROUP, "asyncio.all_tasks()"));
	struct search_cost cost = { 0 };
	address_list tasks = { 0 };

	walk->reads_afresh = true;
	if (task_search(reader, &walk->instance, interpreter, &cost, &tasks) == -EAGAIN)
		walk->totals.tasks_missing = true;
	walk->reads_afresh = false;
	vec_for_each(&tasks, task) {
		const struct type *type = walk_identify(walk, *task, NULL);

		if (type && walk_may_continue(walk, type->fields.count))
			follow_task(walk, *task, type, node);
	}
	vec_release(&tasks);
}

static void visit_greenlets(struct walker *walk, struct task_reader *reader, uint64_t interpreter)
{
	const struct path_step *step = tree_step(walk->tree, COST_GREENLET, 0, "<greenlets>");
	struct task_list parked = { 0 };

	greenlets_add(reader, &walk->instance, interpreter, &parked);
	vec_for_each(&parked.tasks, greenlet)
		walk_follow(walk, greenlet->id, walk->tree->nodes.items[0], step);
	walk->totals.greenlets_missing = parked.remarks.count;
	task_list_release(&parked);
}

static void ignore_code(void *context, const struct raw_code *raw, size_t size)
{
}

static struct frame *unknown_frame(void *context, uint64_t value)
{
	return &frame_unknown;
}

static void visit_suspended(struct walker *walk, const address_list *interpreters)
{
	const struct task_query no_stacks = { .code = ignore_code, .frame = unknown_frame };
	struct task_reader *reader = reader_new(&walk->instance, &no_stacks);

	vec_for_each(interpreters, interpreter)
		visit_tasks(walk, reader, *interpreter);
	if (interpreters->count)
		visit_greenlets(walk, reader, interpreters->items[0]);
	reader_free(reader);
}

/* Innermost first. */
static void list_frames(struct walker *walk, uint64_t thread, address_list *frames)
{
	const struct cpython_layout *layout = walk->frames;
	uint64_t slot = layout->thread_frame ? thread + layout->thread_frame
					     : walk_word(walk, thread + layout->thread_cframe) +
						       layout->cframe_frame;

	frames_list(walk, walk_word(walk, slot), frames);
}

static bool is_application(struct walker *walk, uint64_t frame)
{
	const struct module *module = frame_module(walk, frame);

	return module && !module->in_library;
}

/* The main thread is the oldest, so its outermost frames end the list. These are taken from it. */
static void visit_main_function(struct walker *walk, address_list *frames)
{
	for (int taken = 0; taken < MAIN_FRAMES && frames->count; taken++) {
		if (!is_application(walk, frames->items[frames->count - 1]))
			return;
		thread_frame_visit(walk, frames->items[--frames->count], COST_MAIN_FUNCTION, 0);
	}
}

static void visit_frames(struct walker *walk, const address_list *frames)
{
	for (size_t at = frames->count; at-- && walk_may_continue(walk, 1);) {
		thread_frame_visit(walk, frames->items[at], COST_THREAD, STEP_RUNNING);
		walk_drain(walk, COST_LATE);
	}
}

static void visit_state(struct walker *walk, uint64_t address, uint64_t size, const char *name)
{
	const struct path_step *step = tree_step(
		walk->tree, COSTS - 1, STEP_GROUP | STEP_RUNNING | STEP_STALE, "%s", name);

	walk_guess_range(walk, address, MIN(size, STATE_BYTES_MAX), root_node(walk, step));
	walk_drain(walk, COSTS);
}

static void visit_roots(struct walker *walk, const address_list *interpreters,
			const thread_list *threads)
{
	address_list frames = { 0 };

	vec_for_each(threads, thread)
		if (frames.count * 8 < walk->limits.memory / 8)
			list_frames(walk, thread->state, &frames);
	visit_modules(walk);
	visit_main_function(walk, &frames);
	walk_drain(walk, COST_TASK);
	visit_suspended(walk, interpreters);
	walk_drain(walk, COST_LATE);
	visit_frames(walk, &frames);
	walk_drain(walk, COSTS);
	vec_for_each(threads, thread)
		visit_state(walk, thread->state, walk->layout.thread_size, "<threads>");
	vec_for_each(interpreters, interpreter)
		visit_state(walk, *interpreter, walk->layout.interpreter_size, "<interpreter>");
	vec_release(&frames);
}

struct walk_totals walk_heap(const struct instance *instance, struct space *space,
			     struct tree *tree, struct walk_limits limits)
{
	struct walker *walk = walk_new(instance, space, tree, limits);
	address_list interpreters = { 0 };
	thread_list threads = { 0 };
	struct walk_totals totals;

	cpython_interpreters(&walk->heap, &interpreters);
	interpreters.count = MIN(interpreters.count, INTERPRETERS_MAX);
	for (size_t at = interpreters.count; at--;)
		cpython_threads(&walk->heap, interpreters.items[at], &threads);
	find_modules(walk, &interpreters);
	visit_roots(walk, &interpreters, &threads);
	totals = walk->totals;
	vec_release(&threads);
	vec_release(&interpreters);
	walk_free(walk);
	return totals;
}
