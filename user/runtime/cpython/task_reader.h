/*
 * Runs the walker over the tasks of a process that does not stand still.
 *
 * Neighbouring objects are read a page at a time, so one reading may mix several instants. It
 * counts only if a second one, after reader_refresh(), has the same digest.
 */
#pragma once

#include "runtime/cpython/object.h"
#include "runtime/tasks.h"

struct reading {
	uint64_t id;
	uint64_t coroutine, name, future; /* the last is what it waits for, or 0 */
	enum task_state state;
	address_list words;   /* the values of its frames' words, leaf first, or TASK_FRAMES_CUT */
	address_list waiters; /* the one that a sample would choose comes first */
};

struct task_reader *reader_new(const struct instance *instance, const struct task_query *query);
void reader_free(struct task_reader *reader);

/* Reads through the same pages. */
const struct cpython_heap *reader_heap(const struct task_reader *reader);
const struct task_layout *reader_layout(const struct task_reader *reader);

/* Forgets the pages that have been read. */
void reader_refresh(struct task_reader *reader);

/* Whether it has made as many reads as it may, so that all further ones fail. */
bool reader_is_spent(const struct task_reader *reader);

/* Whether it has followed as many waiters as it may, so that further tasks have only one. */
bool reader_left_out_waiters(const struct task_reader *reader);

/* Whether the object is an _asyncio.Task; and whether one has been met that is not as expected. */
bool reader_is_task(struct task_reader *reader, uint64_t object);
bool reader_met_unfamiliar(const struct task_reader *reader);

/* False if there is no pending task at `id`. Of one that is running, it gets the root frame. */
bool reader_read_task(struct task_reader *reader, uint64_t id, struct reading *reading);

/*
 * Reads a coroutine and all that it awaits, whichever task it is in. `frames` gets their addresses,
 * outermost first. False if it has finished.
 */
bool reader_read_coroutine(struct task_reader *reader, uint64_t coroutine, struct reading *reading,
			   address_list *frames);

/* The coroutine of a Task that is pending, or 0. */
uint64_t reader_task_coroutine(struct task_reader *reader, uint64_t task);

/* Gives a running task the rest of its frames, if one of the threads has them. */
void reader_read_running(struct task_reader *reader, const thread_list *threads,
			 struct reading *reading);

/* Sets `words` to a frame and its callers. */
bool reader_read_frames(struct task_reader *reader, uint64_t frame, struct reading *reading);

uint64_t reading_digest(const struct reading *reading);
void reading_release(struct reading *reading);

/* The stack, for free(), of the reading that was taken last. */
struct stack reader_stack(struct task_reader *reader, const struct reading *reading,
			  struct task_list *list);
