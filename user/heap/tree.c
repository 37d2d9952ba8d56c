#include "heap/tree.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DEPTH_MAX 40
#define REPEATS_MAX 4	   /* of one attribute in a path; an item's step may come twice as often */
#define STEP_TEXT_MAX 4096 /* No name that is read comes near it, even with escapes. */
#define ENTRY_BYTES (3 * sizeof(struct table_slot)) /* with the table's spare room */

static struct node *add_node(struct tree *tree, struct node node)
{
	node.id = tree->nodes.count;
	vec_push(&tree->nodes, xmemdup(&node, sizeof(node)));
	tree->footprint += sizeof(node) + 2 * sizeof(void *);
	return tree->nodes.items[node.id];
}

void tree_init(struct tree *tree, size_t footprint_max)
{
	*tree = (struct tree){ .footprint_max = footprint_max };
	add_node(tree, (struct node){ .step = tree_step(tree, 0, STEP_GROUP, "%s", "") });
}

static void type_total_free(void *item)
{
	struct type_total *type = item;

	free(type->name);
	free(type->module);
	free(type);
}

void tree_release(struct tree *tree)
{
	vec_for_each(&tree->nodes, node)
		free(*node);
	vec_release(&tree->nodes);
	vec_release(&tree->steps);
	table_release(&tree->children, NULL);
	table_release(&tree->steps_by_text, free);
	table_release(&tree->types, type_total_free);
}

static void shift(uint64_t bytes[WALKS], unsigned int walks_done)
{
	if (walks_done == 1)
		bytes[WALK_FIRST] = bytes[WALK_LAST];
	bytes[WALK_MIDDLE] = bytes[WALK_LAST];
	bytes[WALK_LAST] = 0;
}

void tree_begin_walk(struct tree *tree, unsigned int walks_done)
{
	struct type_total *type;

	vec_for_each(&tree->nodes, each) {
		struct node *node = *each;

		shift(node->bytes, walks_done);
		node->length_before = node->longest.length;
		node->longest = (struct container){ 0 };
		node->objects = node->items = node->heads = node->type_votes = 0;
	}
	table_for_each(&tree->types, type) {
		shift(type->bytes, walks_done);
		shift(type->running_bytes, walks_done);
		type->count = 0;
	}
}

static bool step_has_text(const void *item, const void *text)
{
	return !strcmp(((const struct path_step *)item)->text, text);
}

const struct path_step *tree_step(struct tree *tree, unsigned int cost, unsigned int flags,
				  const char *format, ...)
{
	char text[STEP_TEXT_MAX];
	struct path_step *step;
	va_list arguments;
	uint64_t hash;
	size_t size;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	hash = hash_text(text, cost << 8 | flags);
	step = table_find(&tree->steps_by_text, hash, step_has_text, text);
	if (step)
		return step;
	size = sizeof(*step) + strlen(text) + 1;
	step = xmalloc(size);
	step->id = tree->steps.count;
	step->cost = cost;
	step->flags = flags;
	memcpy(step->text, text, strlen(text) + 1);
	vec_push(&tree->steps, step);
	table_insert(&tree->steps_by_text, hash, step);
	tree->footprint += size + ENTRY_BYTES;
	return step;
}

unsigned int tree_cost(const struct node *parent, const struct path_step *step)
{
	unsigned int cost = step ? step->cost : 0;
	unsigned int limit = MAX(parent->cost, cost) < COST_LATE ? COST_LATE : COSTS;

	return MIN(parent->cost + cost, limit - 1);
}

static uint64_t child_hash(const struct node *parent, const struct path_step *step)
{
	return hash_number((uint64_t)parent->id << 32 | step->id);
}

static struct node *tree_find_child(const struct tree *tree, const struct node *parent,
				    const struct path_step *step)
{
	return table_find(&tree->children, child_hash(parent, step), NULL, NULL);
}

/* A linked list or a tree has as many paths as objects, so its further levels share a node. */
static struct node *find_recurrence(struct node *parent, const struct path_step *step)
{
	unsigned int repeats = 0;
	struct node *nearest = NULL, *outermost = NULL;

	for (struct node *node = parent; node; node = node->parent) {
		if (node->step == step) {
			nearest = nearest ?: node;
			outermost = node;
			repeats++;
		}
	}
	if (!outermost || repeats < (step->flags & STEP_ITEM ? 2 * REPEATS_MAX : REPEATS_MAX))
		return NULL;
	outermost->repeated = true;
	return nearest;
}

struct node *tree_child(struct tree *tree, struct node *parent, const struct path_step *step)
{
	struct node *child;

	if (!step || parent->step->flags & STEP_CLOSED || parent->depth == DEPTH_MAX)
		return parent;
	child = tree_find_child(tree, parent, step);
	if (child)
		return child;
	if (tree->footprint > tree->footprint_max) {
		tree->full = true;
		return parent;
	}
	child = find_recurrence(parent, step);
	if (!child) {
		struct node node = {
			.parent = parent,
			.step = step,
			.cost = tree_cost(parent, step),
			.depth = parent->depth + 1,
			.running = parent->running || step->flags & STEP_RUNNING,
		};

		child = add_node(tree, node);
	}
	table_insert(&tree->children, child_hash(parent, step), child);
	tree->footprint += ENTRY_BYTES;
	return child;
}

static bool type_has_name(const void *item, const void *key)
{
	const struct type_total *type = item;
	const char *const *names = key;

	return !strcmp(type->module, names[0]) && !strcmp(type->name, names[1]);
}

struct type_total *tree_type(struct tree *tree, const char *module, const char *name)
{
	uint64_t hash = hash_text(name, hash_text(module, 0));
	const char *names[] = { module, name };
	struct type_total *type = table_find(&tree->types, hash, type_has_name, names);

	if (type)
		return type;
	type = xcalloc(1, sizeof(*type));
	type->name = xstrdup(name);
	type->module = xstrdup(module);
	table_insert(&tree->types, hash, type);
	tree->footprint += sizeof(*type) + strlen(name) + strlen(module) + ENTRY_BYTES;
	return type;
}

char *node_path(const struct node *node)
{
	char *path = xstrdup("");

	for (; node; node = node->parent) {
		char *rest = path;

		path = xasprintf("%s%s", node->step->text, rest);
		free(rest);
	}
	return path;
}
