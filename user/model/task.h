/* The tasks and greenlets of a process, and who awaits whom. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "model/sample.h"

enum task_state {
	TASK_NEW,     /* not started yet */
	TASK_READY,   /* waits for nothing but its turn */
	TASK_RUNNING, /* its frames are on a thread's stack */
	TASK_WAITING,
};

struct task {
	uint64_t id; /* its address, as id() gives it */
	char *name;
	char *waits_for; /* "Future", "task NAME" and the like, or NULL */
	enum task_state state;
	bool greenlet;
	bool awaits_task;   /* it is in the `awaited_by` of another */
	struct stack stack; /* its own frames only */

	/* Indices in the list. The first is the one that its samples stand under. */
	VEC(size_t) awaited_by;
};

/* All zeroes is an empty one. It owns all that its tasks point to. */
struct task_list {
	VEC(struct task) tasks;
	struct table frames;
	VEC(char *) remarks; /* why some are missing */
};

/* "new", "ready", "running" or "waiting". */
const char *task_state_name(enum task_state state);

/* Why one that is not running waits. WAIT_RUN_QUEUE if it only waits for its turn. */
enum wait_reason task_wait_reason(const struct task *task);

/* The name without its serial number, if that is all there is to it: "Task-N" for "Task-17". */
const char *task_name_merged(const char *name);

/* The frame [task NAME], for free(). */
struct frame *task_marker(const char *name);

/* Whether the frame is in the asyncio package. */
bool task_frame_is_plumbing(const struct frame *frame);

/* The list's own copy of a frame. Equal frames get the same one. */
struct frame *task_list_frame(struct task_list *list, const struct frame *frame);

typedef VEC(struct frame *) frame_list;

/*
 * Appends the stack that a sample of this task would have: its frames, its marker, and so on for
 * those that await it.
 */
void task_list_stack(struct task_list *list, const struct task *task, frame_list *frames);

/* Adds a remark, unless it has been made. */
void task_list_remark(struct task_list *list, const char *format, ...) PRINTF(2);

void task_release(struct task *task);
void task_list_release(struct task_list *list);
