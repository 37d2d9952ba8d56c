#include "model/task.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define CHAIN_MAX 64 /* as in a sample */

const char *task_state_name(enum task_state state)
{
	return (const char *[]){ "new", "ready", "running", "waiting" }[state];
}

const char *task_name_merged(const char *name)
{
	static const char *const merged[] = { "Task-N", "Greenlet-N" };

	for (size_t at = 0; at < ARRAY_SIZE(merged); at++) {
		size_t stem = strlen(merged[at]) - 1;

		if (!strncmp(name, merged[at], stem) && name[stem] &&
		    !name[stem + strspn(name + stem, "0123456789")])
			return merged[at];
	}
	return name;
}

struct frame *task_marker(const char *name)
{
	return marker_new(MARKER_TASK, name);
}

/* Many libraries have an `asyncio` of their own, but only this one is in lib/python3.x. */
bool task_frame_is_plumbing(const struct frame *frame)
{
	const char *package = frame->path ? strstr(frame->path, "/asyncio/") : NULL, *parent;

	if (!package)
		return false;
	parent = memrchr(frame->path, '/', package - frame->path);
	return parent &&
	       (text_starts_with(parent, "/python3") || text_starts_with(parent, "/Lib/"));
}

static bool frame_matches(const void *item, const void *key)
{
	return frame_equal(item, key);
}

struct frame *task_list_frame(struct task_list *list, const struct frame *frame)
{
	uint64_t hash = frame_hash(frame);
	struct frame *own = table_find(&list->frames, hash, frame_matches, frame);

	if (!own) {
		own = frame_copy(frame);
		table_insert(&list->frames, hash, own);
	}
	return own;
}

/* The [task NAME] that stands for this task. */
static struct frame *task_list_marker(struct task_list *list, const struct task *task)
{
	struct frame *made = task_marker(task_name_merged(task->name));
	struct frame *marker = task_list_frame(list, made);

	free(made);
	return marker;
}

static bool is_among(const struct task *task, const struct task **others, size_t count)
{
	while (count--)
		if (others[count] == task)
			return true;
	return false;
}

void task_list_stack(struct task_list *list, const struct task *task, frame_list *frames)
{
	const struct task *chain[CHAIN_MAX];

	for (size_t length = 0; length < CHAIN_MAX && !is_among(task, chain, length); length++) {
		const struct stack *stack = &task->stack;
		size_t at = 0;

		while (length && at + 1 < stack->depth && task_frame_is_plumbing(stack->frames[at]))
			at++;
		while (at < stack->depth)
			vec_push(frames, stack->frames[at++]);
		vec_push(frames, task_list_marker(list, task));
		if (!task->awaited_by.count)
			return;
		chain[length] = task;
		task = &list->tasks.items[task->awaited_by.items[0]];
	}
	vec_push(frames, &frame_truncated);
}

void task_list_remark(struct task_list *list, const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	vec_for_each(&list->remarks, remark)
		if (!strcmp(*remark, text))
			return;
	vec_push(&list->remarks, xstrdup(text));
}

void task_release(struct task *task)
{
	free(task->name);
	free(task->waits_for);
	free(task->stack.frames);
	vec_release(&task->awaited_by);
}

void task_list_release(struct task_list *list)
{
	vec_for_each(&list->tasks, task)
		task_release(task);
	vec_release(&list->tasks);
	table_release(&list->frames, free);
	vec_for_each(&list->remarks, remark)
		free(*remark);
	vec_release(&list->remarks);
}
