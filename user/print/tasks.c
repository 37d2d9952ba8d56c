#include "print/tasks.h"

#include <inttypes.h>
#include <string.h>

#include "print/process.h"
#include "print/stack.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define PLAIN "\033[0m"
#define CYCLE_NAMES_MAX 8

struct tree {
	FILE *out;
	const struct task_graph *graph;
	bool colour;
	bool rails[TASK_TREE_DEPTH_MAX + 1]; /* by depth: a later sibling is still to come */
};

static const char *style(const struct tree *tree, const char *escape)
{
	return tree->colour ? escape : "";
}

static void print_rails(const struct tree *tree, size_t depth)
{
	for (size_t level = 1; level <= depth; level++)
		fputs(tree->rails[level] ? "│  " : "   ", tree->out);
}

static void print_heading(const struct tree *tree, size_t index, bool folded)
{
	const struct task *task = &tree->graph->list->tasks.items[index];
	const struct task_node *node = &tree->graph->nodes[index];
	FILE *out = tree->out;

	if (node->copies > 1)
		fprintf(out, "%zu × ", node->copies);
	fprintf(out, "%s%s%s (%s", style(tree, BOLD),
		folded ? task_name_merged(task->name) : task->name, style(tree, PLAIN),
		task->greenlet ? "parked greenlet" : task_state_name(task->state));
	if (task->waits_for)
		fprintf(out, " for %s", task->waits_for);
	if (task->awaited_by.count > 1)
		fprintf(out, ", awaited by %zu tasks", task->awaited_by.count);
	if (node->in_cycle)
		fprintf(out, ", %sin an await cycle%s", style(tree, RED), style(tree, PLAIN));
	fputs(")\n", out);
}

/* Frames come outermost first, so that a branch reads downwards as the calls go. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is capped */
static void print_node(struct tree *tree, size_t index, size_t depth, bool folded)
{
	const struct stack *stack = &tree->graph->list->tasks.items[index].stack;
	const struct task_node *node = &tree->graph->nodes[index];
	bool too_deep = depth + 1 == TASK_TREE_DEPTH_MAX && node->children.count;
	size_t children = too_deep ? 0 : node->children.count;
	bool cut = too_deep || node->closes_cycle;

	folded |= node->copies > 1;
	print_heading(tree, index, folded);
	tree->rails[depth + 1] = children || cut;
	for (size_t at = stack->depth; at--;) {
		print_rails(tree, depth + 1);
		frame_print(tree->out, stack->frames[at], 1);
	}
	for (size_t at = 0; at < children; at++) {
		tree->rails[depth + 1] = at + 1 < children || cut;
		print_rails(tree, depth);
		fputs(tree->rails[depth + 1] ? "├─ " : "└─ ", tree->out);
		print_node(tree, node->children.items[at], depth + 1, folded);
	}
	if (!cut)
		return;
	print_rails(tree, depth);
	if (too_deep)
		fprintf(tree->out, "└─ [truncated] (%zu more)\n", node->size - 1);
	else
		fputs("└─ [truncated] (back to the top of this tree)\n", tree->out);
}

static void print_cycles(const struct tree *tree)
{
	const struct task_graph *graph = tree->graph;
	const struct task *tasks = graph->list->tasks.items;

	vec_for_each(&graph->cycles, cycle) {
		fprintf(tree->out, "%s%sAwait cycle:%s", cycle == graph->cycles.items ? "\n" : "",
			style(tree, RED), style(tree, PLAIN));
		for (size_t at = 0; at < MIN(cycle->count, CYCLE_NAMES_MAX); at++)
			fprintf(tree->out, " %s →", tasks[cycle->items[at]].name);
		if (cycle->count > CYCLE_NAMES_MAX)
			fprintf(tree->out, " %zu more →", cycle->count - CYCLE_NAMES_MAX);
		fprintf(tree->out, " %s\n", tasks[cycle->items[0]].name);
	}
	if (graph->cycle_count > graph->cycles.count)
		fprintf(tree->out, "and %zu more\n", graph->cycle_count - graph->cycles.count);
}

void tasks_print(FILE *out, const struct process *process, const struct task_graph *graph,
		 bool colour)
{
	struct tree tree = { out, graph, colour, { 0 } };
	char *runtime = process_describe_runtime(process);

	fprintf(out, "%sProcess %d%s: %s\n%s\n", style(&tree, BOLD), process->pid,
		style(&tree, PLAIN), process->command_line, runtime);
	free(runtime);
	vec_for_each(&graph->roots, root) {
		fputc('\n', out);
		print_node(&tree, *root, 0, false);
	}
	print_cycles(&tree);
}

/* Jansson is too slow to make a hundred thousand objects, but few of their frames differ. */
static void print_frames_json(FILE *out, const struct stack *stack, struct table *spelled)
{
	for (size_t at = 0; at < stack->depth; at++) {
		uint64_t hash = hash_number((uintptr_t)stack->frames[at]);
		char *text = table_find(spelled, hash, NULL, NULL);

		if (!text) {
			json_t *frame = frame_json(stack->frames[at]);

			text = json_dumps(frame, 0) ?: xstrdup("null");
			table_insert(spelled, hash, text);
			json_decref(frame);
		}
		fputs(at ? ", " : "", out);
		fputs(text, out);
	}
}

static void print_text_json(FILE *out, const char *key, const char *text)
{
	json_t *value = json_string(text) ?: json_null();

	fprintf(out, ", \"%s\": ", key);
	json_dumpf(value, out, JSON_ENCODE_ANY);
	json_decref(value);
}

void tasks_print_json(FILE *out, const struct process *process, const struct task_graph *graph,
		      bool first)
{
	const struct task *tasks = graph->list->tasks.items;
	struct table spelled = { 0 };

	vec_for_each(&graph->list->tasks, task) {
		fprintf(out, "%s\n{\"pid\": %d, \"id\": %" PRIu64,
			first && task == tasks ? "" : ",", process->pid, task->id);
		print_text_json(out, "name", task->name);
		fprintf(out, ", \"kind\": \"%s\", \"state\": \"%s\"",
			task->greenlet ? "greenlet" : "asyncio", task_state_name(task->state));
		print_text_json(out, "waits_for", task->waits_for);
		fprintf(out, ", \"in_cycle\": %s, \"awaited_by\": [",
			graph->nodes[task - tasks].in_cycle ? "true" : "false");
		for (size_t at = 0; at < task->awaited_by.count; at++)
			fprintf(out, "%s%" PRIu64, at ? ", " : "",
				tasks[task->awaited_by.items[at]].id);
		fputs("], \"frames\": [", out);
		print_frames_json(out, &task->stack, &spelled);
		fputs("]}", out);
	}
	table_release(&spelled, free);
}
