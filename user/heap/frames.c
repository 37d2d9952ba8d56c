/* The variables of calls: those of threads, generators, greenlets, tracebacks and closures. */
#include "heap/walk.h"

#define SLOTS_MAX 65536
#define CALLS_MAX 65536
#define NAME_CHARACTERS 128
#define REFERENCE_TAGS 3ULL /* From 3.14, both are set in a small int that is no object. */
#define GREENLET_BYTES 160  /* Its C++ object has the frame within so many. */

/* What a code object says of its frames. */
struct function {
	char *name;
	uint64_t stack_size;
	VEC(const struct path_step *) variables; /* The free ones come last. */
};

static void add_variables(struct walker *walk, uint64_t code, uint32_t offset,
			  struct function *function)
{
	uint64_t names = offset ? walk_word(walk, code + offset) : 0;
	uint64_t count = walk_is(walk, names, KIND_TUPLE) ? walk_body(walk, names) : 0;

	for (uint64_t at = 0; at < MIN(count, SLOTS_MAX) && walk_may_continue(walk, 1); at++) {
		uint64_t name = walk_word(walk, names + walk->objects->tuple_items + 8 * at);

		vec_push(&function->variables, step_for_attribute(walk, name));
	}
}

static const struct function *function_of(struct walker *walk, uint64_t code)
{
	struct function *function = table_find(&walk->functions, hash_number(code), NULL, NULL);
	uint32_t name = walk->frames->code_qualname ?: walk->frames->code_name;

	if (function || !walk_is(walk, code, KIND_CODE))
		return function;
	function = xcalloc(1, sizeof(*function));
	function->name = cpython_text(&walk->heap, walk_word(walk, code + name), NAME_CHARACTERS)
				 ?: xstrdup("?");
	function->stack_size =
		(uint32_t)cache_int(walk->cache, code + walk->layout.code_stack_size) % SLOTS_MAX;
	add_variables(walk, code, walk->objects->code_local_names, function);
	add_variables(walk, code, walk->objects->code_cell_names, function);
	add_variables(walk, code, walk->objects->code_free_names, function);
	table_insert(&walk->functions, hash_number(code), function);
	walk->footprint += sizeof(*function) + NAME_CHARACTERS + 8 * function->variables.capacity;
	return function;
}

void function_free(void *item)
{
	struct function *function = item;

	vec_release(&function->variables);
	free(function->name);
	free(function);
}

static uint64_t reference_at(struct walker *walk, uint64_t slot)
{
	uint64_t value = walk_word(walk, slot);

	return (value & REFERENCE_TAGS) == REFERENCE_TAGS ? 0 : value & ~REFERENCE_TAGS;
}

static const struct function *function_of_frame(struct walker *walk, uint64_t frame)
{
	return function_of(walk, reference_at(walk, frame + walk->frames->frame_code));
}

uint64_t frame_data_size(struct walker *walk, uint64_t frame)
{
	const struct function *function = function_of_frame(walk, frame);

	return function ? 8 * (function->variables.count + function->stack_size) : 0;
}

/* A variable that a closure uses is kept in a cell, which no programmer names. */
static void variable_visit(struct walker *walk, uint64_t value, struct node *owner,
			   const struct path_step *step)
{
	struct object cell;

	if (value && walk_is(walk, value, KIND_CELL)) {
		walk_claim(walk, value, KIND_CELL, owner, &cell);
		value = walk_body(walk, value);
	}
	walk_follow(walk, value, owner, step);
}

/* How many slots hold a variable or an operand. It is negative, or too large, during a call. */
static int64_t slots_in_use(struct walker *walk, uint64_t frame, const struct function *function)
{
	const struct heap_layout *layout = &walk->layout;
	int64_t depth;

	if (layout->frame_stack_pointer)
		return (int64_t)(walk_word(walk, frame + layout->frame_stack_pointer) - frame -
				 walk->objects->frame_locals) /
		       8;
	if (layout->frame_slots_used)
		return cache_int(walk->cache, frame + layout->frame_slots_used);
	depth = cache_int(walk->cache, frame + layout->frame_stack_depth);
	return depth < 0 ? depth : depth + (int64_t)function->variables.count;
}

/*
 * The operands of a running frame cannot be told from stale ones. Only a coroutine that it awaits
 * is followed, so that a task holds the same whether it runs or not.
 */
static void operands_visit(struct walker *walk, uint64_t frame, const struct function *function,
			   struct node *owner, struct node *call)
{
	uint64_t slots = function->variables.count + function->stack_size;
	uint64_t used = slots_in_use(walk, frame, function);

	for (uint64_t at = function->variables.count;
	     at < MIN(used, slots) && walk_may_continue(walk, 1); at++) {
		uint64_t value = reference_at(walk, frame + walk->objects->frame_locals + 8 * at);

		if (walk_is(walk, value, KIND_GENERATOR))
			walk_follow(walk, value, owner, NULL);
		else if (used <= slots && walk_identify(walk, value, NULL))
			walk_follow(walk, value, call, walk->steps.operand);
	}
}

static void frame_visit(struct walker *walk, uint64_t frame, struct node *owner, unsigned int cost,
			unsigned int flags)
{
	const struct function *function = function_of_frame(walk, frame);
	struct node *call;
	uint64_t count;

	if (!function)
		return;
	call = tree_child(
		walk->tree, owner,
		tree_step(walk->tree, cost, flags | STEP_GROUP, ".%s.<locals>", function->name));
	count = MIN((uint64_t)slots_in_use(walk, frame, function), function->variables.count);
	for (uint64_t at = 0; at < count && walk_may_continue(walk, 1); at++)
		variable_visit(walk,
			       reference_at(walk, frame + walk->objects->frame_locals + 8 * at),
			       call, function->variables.items[at]);
	operands_visit(walk, frame, function, flags & STEP_RUNNING ? call : owner, call);
	walk_guess(walk, walk_word(walk, frame + walk->layout.frame_locals_dict), call, false);
}

void generator_visit(struct walker *walk, const struct object *generator)
{
	const struct heap_layout *layout = &walk->layout;
	uint64_t address = generator->address;
	struct object frame;

	if (!layout->generator_frame) {
		/* A frame that runs has been set aside, but it is still the generator's. */
		walk_claim(walk, walk_body(walk, address), KIND_FRAME, generator->node, &frame);
		frame_visit(walk, frame.address, generator->node, COST_ATTRIBUTE, 0);
	} else if ((int8_t)cache_byte(walk->cache, address + layout->generator_state) <
		   (int)layout->generator_cleared) {
		frame_visit(walk, address + layout->generator_frame, generator->node,
			    COST_ATTRIBUTE, 0);
	}

	/* The exception that it is handling follows its name. */
	walk_guess_range(walk, address + layout->generator_name + 8,
			 layout->generator_frame ? 8 : 24, generator->node);
}

/* What a finished call was merely passed should be named by its caller, so these come late. */
void frame_object_visit(struct walker *walk, const struct object *object)
{
	const struct heap_layout *layout = &walk->layout;
	uint64_t frame = object->address, back = frame + walk->frames->frame_previous;

	if (layout->frame_object_data) {
		back = frame + walk->objects->object_body;
		frame += layout->frame_object_own_data;
		if (walk_word(walk, object->address + layout->frame_object_data) != frame)
			return; /* A thread or a generator owns its variables. */
	}
	frame_visit(walk, frame, object->node, COST_LATE, 0);
	walk_follow(walk, walk_word(walk, back), object->node,
		    tree_step(walk->tree, COST_LATE, 0, ".f_back"));
}

void closure_visit(struct walker *walk, const struct object *object)
{
	uint64_t address = walk_word(walk, object->address + walk->layout.function_closure), count;
	const struct function *function;
	struct object cells;

	if (!address || !walk_claim(walk, address, KIND_TUPLE, object->node, &cells))
		return;
	function = function_of(walk, walk_word(walk, object->address + walk->layout.function_code));
	count = walk_body(walk, address);
	for (uint64_t at = 0; function && count <= function->variables.count && at < count; at++) {
		const struct path_step *name =
			function->variables.items[function->variables.count - count + at];

		variable_visit(walk, walk_word(walk, address + walk->objects->tuple_items + 8 * at),
			       object->node,
			       tree_step(walk->tree, COST_ITEM, 0, ".__closure__[%s]",
					 name ? name->text + 1 : "*"));
	}
}

void frames_list(struct walker *walk, uint64_t frame, address_list *frames)
{
	const struct cpython_layout *layout = walk->frames;

	for (size_t steps = 0; frame && steps < CALLS_MAX && walk_may_continue(walk, 1); steps++) {
		bool is_entry =
			layout->frame_owner &&
			cache_byte(walk->cache, frame + layout->frame_owner) >= layout->owner_entry;

		if (!is_entry)
			vec_push(frames, frame);

		/* Before 3.11 a frame is an object, to which a traceback may lead. */
		if (!layout->frame_owner && !cache_mark(walk->cache, frame))
			break;
		frame = walk_word(walk, frame + layout->frame_previous);
	}
}

/*
 * A greenlet has its weak references, its dict, and then a C++ object. While it is parked, that
 * holds its innermost frame, at a place that differs between releases.
 */
void greenlet_visit(struct walker *walk, const struct object *greenlet)
{
	uint64_t state = walk_word(walk, greenlet->address + walk->objects->object_body + 16);
	address_list frames = { 0 };

	for (uint64_t at = 0; at < GREENLET_BYTES && !frames.count; at += 8) {
		uint64_t frame = walk_word(walk, state + at);

		if (!walk_is(walk, frame, KIND_FRAME))
			continue;
		if (walk->layout.frame_object_data)
			frame = walk_word(walk, frame + walk->layout.frame_object_data);
		frames_list(walk, frame, &frames);
	}
	for (size_t at = frames.count; at--;)
		frame_visit(walk, frames.items[at], greenlet->node, COST_ATTRIBUTE, 0);
	vec_release(&frames);
}

const struct module *frame_module(struct walker *walk, uint64_t frame)
{
	uint64_t globals = walk_word(walk, frame + walk->layout.frame_globals);

	return table_find(&walk->modules_by_dict, hash_number(globals), NULL, NULL);
}

void thread_frame_visit(struct walker *walk, uint64_t frame, unsigned int cost, unsigned int flags)
{
	const struct module *module = frame_module(walk, frame);
	struct node *root = walk->tree->nodes.items[0];

	frame_visit(walk, frame,
		    tree_child(walk->tree, root,
			       module ? step_for_module(walk, module)
				      : tree_step(walk->tree, COST_LIBRARY, STEP_GROUP, "<exec>")),
		    cost, flags);
}
