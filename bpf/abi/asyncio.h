/*
 * Where asyncio's objects keep things in one build of CPython, as in abi/cpython.h.
 * scripts/probes/asyncio.c says how each is derived.
 */
#pragma once

#include <linux/types.h>

/* The walker reads the start of each object that it meets into a buffer of this size. */
#define ASYNCIO_OBJECT_MAX 256

#define TASK_LAYOUTS_MAX 4096

/* What the _asyncio module defines. From 3.14 it exports some, so they go by the process. */
struct task_layout {
	__u32 future_callback; /* the first one, which may be NULL while there are more */
	__u32 future_callbacks;
	__u32 future_state;
	__u32 future_awaited_by;
	__u32 future_awaited_by_set;
	__u32 task_size;
	__u32 task_waiter; /* the future that it waits for */
	__u32 task_coroutine;
	__u32 task_name;
	__u32 task_node;
	__u32 thread_task; /* the one that is running */
	__u32 thread_tasks;
	__u32 interpreter_tasks;
};

/* All zeroes where tasks cannot be followed. */
struct asyncio_layout {
	struct task_layout task;

	__u32 object_span; /* how far into an object the walker looks */
	__u32 object_type;
	__u32 object_body; /* its first member: a length, a cell's content, what it wraps */
	__u32 type_name;   /* followed by tp_basicsize */
	__u32 type_base;
	__u32 tuple_items;
	__u32 set_mask; /* followed by the table */
	__u32 function_closure;
	__u32 function_qualname;
	__u32 builtin_self;

	/* The values of an instance's attributes: in it, or behind one of the words before it. */
	__u32 values_inline;
	__u32 values_valid;
	__u32 values_before;
	__u32 dict_before;
	__u32 dict_values;

	/* Coroutines, generators and asynchronous generators are laid out alike. */
	__u32 generator_frame;
	__u32 generator_state;
	__u32 state_created; /* values of generator_state, as unsigned bytes */
	__u32 state_awaiting;
	__u32 state_running;
	__u32 frame_locals;
	__u32 frame_stack_depth; /* an int, counted from frame_locals; or else... */
	__u32 frame_stack_pointer;
	__u32 awaited_below; /* how far under the top of the stack the awaited object lies */
};

/* A chain of waiters ends in [truncated] after so many tasks, and a task after so many frames. */
#define TASK_CHAIN_MAX 64
#define TASK_FRAMES_MAX 512

/*
 * The words that follow a thread's frames, for each task from the running one up to its root:
 *
 *   WORD_TASK        the address of its outermost frame if that is on the stack, or else 0
 *   WORD_TASK_NAME   unless it has a numbered name: TASK_NAME_HEADER, then 7 bytes in each word
 *   WORD_TASK_FRAME  unless it is on the stack: like WORD_CODE, but outermost first
 *
 * and last, if something is wrong, a WORD_TASK_NOTE.
 */
#define TASK_NAME_WORDS 20
#define TASK_NAME_BYTES (7 * TASK_NAME_WORDS)
#define TASK_NAME_HEADER(size, width) ((__u64)(size) << 8 | (width))

/* In a WORD_TASK_FRAME: the frames further in are missing. No frame has so high a value. */
#define TASK_FRAMES_CUT WORD_VALUE(~0ULL)
#define TASK_FRAMES_UNREADABLE (TASK_FRAMES_CUT - 1)

enum task_note {
	TASK_NOTE_CUT = 1,    /* the chain is a cycle, or too long */
	TASK_NOTE_UNFAMILIAR, /* a Task is not of the size that the layout gives */
	TASK_NOTE_UNREADABLE, /* the last task may have a waiter */
};
