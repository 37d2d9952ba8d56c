/* The part of struct walk that follows asyncio's tasks. */
#pragma once

#include "bpf/abi.h"

#define ROOTS_MAX 16
#define TYPE_SLOTS 128
#define MEMBERS_MAX 32
#define FUTURES_MAX 8
#define STACK_SEARCH_WORDS 256
#define STACK_HINTS 16

/* A generator's frame that was resumed from C, so that it may be the outermost of a task. */
struct root_frame {
	__u64 frame;
	__u64 entry;  /* an address on the C stack; in 3.11, how many calls from C lie within */
	__u64 nested; /* whether its caller is a generator's frame too */
};

struct type_slot {
	__u64 address;
	__u32 instance;
	__u16 kind; /* enum async_kind */
	__u16 size; /* of the built-in type that it derives from */
};

struct asyncio_walk {
	struct task_layout layout;

	/* Noted while the thread's frames are walked, innermost first. */
	struct root_frame roots[ROOTS_MAX];
	__u32 root_count, entries, after_generator, root_open;

	/* The search for the task that runs one of them. */
	__u64 coroutine, stack_base, running;
	__u32 at, root_kind, unfamiliar;

	/* The chain so far, and the task that is being added to it. */
	__u64 chain[TASK_CHAIN_MAX], task, name, awaited;
	__u32 chain_length, last_is_open;

	/* The search for its waiter, through the futures that lie between the two. */
	__u64 futures[FUTURES_MAX], future, first_callback, callback_items;
	__u32 future_count, future_at, callback_count, callback_at;

	/* The object that is in `object`, and some that it refers to. */
	__u64 address, type;
	__u32 type_size, wanted, member_count;
	__u32 unreadable; /* an object was, since the step began */
	__u64 members[MEMBERS_MAX];

	__u8 object[ASYNCIO_OBJECT_MAX + 8];
	__u8 text[ASYNCIO_OBJECT_MAX + 8];
	__u64 stack[STACK_SEARCH_WORDS];

	/* These last from one walk to the next. */
	struct type_slot types[TYPE_SLOTS];
	__u16 stack_hints[STACK_HINTS]; /* by layout: where in `stack` the task was last found */
};
