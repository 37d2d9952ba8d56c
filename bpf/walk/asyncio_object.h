/*
 * Tells what an object is, among those that lie between two tasks. Types are known by their
 * names, so nothing has to be looked up in a process first: it makes no difference when asyncio
 * is imported, nor in which interpreter.
 */
#pragma once

#include "bpf/walk/cpython_code.h"

#define SMALLEST_PAGE 4096
#define TYPE_NAME_MAX 32
#define TYPE_BASES_MAX 8

enum async_kind {
	ASYNC_OTHER,
	ASYNC_TASK,
	ASYNC_FUTURE,
	ASYNC_COROUTINE,
	ASYNC_GENERATOR,
	ASYNC_ASYNC_GENERATOR,
	ASYNC_WRAPPER, /* an awaitable that drives the one in its first member */
	ASYNC_FUNCTION,
	ASYNC_METHOD,
	ASYNC_BUILTIN,
	ASYNC_PARTIAL,
	ASYNC_STR,
};

#define object_field(walk, type, offset)                                                           \
	walk_field(type, (walk)->asyncio.object, offset, ASYNCIO_OBJECT_MAX)
#define object_word(walk, offset) object_field(walk, __u64, offset)

/* For a literal, this comes down to a comparison with a constant for every 8 bytes. */
WALK_INLINE bool text_has_bytes(const __u8 *text, const char *bytes, unsigned int size)
{
	__u64 differs = 0;

	for (unsigned int at = 0; at < size; at += 8) {
		unsigned int count = size - at < 8 ? size - at : 8;
		__u64 word = 0;

		for (unsigned int byte = 0; byte < count; byte++)
			word |= (__u64)bytes[at + byte] << 8 * byte;
		differs |= (walk_field(__u64, text, at, ASYNCIO_OBJECT_MAX) ^ word)
			   << 8 * (8 - count);
	}
	return !differs;
}

#define text_is(text, literal) text_has_bytes(text, literal, sizeof(literal))

/* A page that is swapped out, or is being migrated, must not pass for the end of a chain. */
WALK_INLINE bool asyncio_check_read(struct walk *walk, bool succeeded)
{
	walk->asyncio.unreadable |= !succeeded;
	return succeeded;
}

WALK_INLINE bool asyncio_read(struct walk *walk, void *to, __u64 size, __u64 address)
{
	return asyncio_check_read(walk, walk_read(walk, to, size, address));
}

WALK_INLINE bool asyncio_read_word(struct walk *walk, __u64 *to, __u64 address)
{
	return asyncio_read(walk, to, sizeof(*to), address);
}

/* Reads up to `size` bytes of something that may be shorter, and the last thing in its mapping. */
WALK_INLINE bool asyncio_peek(struct walk *walk, void *to, __u64 size, __u64 limit, __u64 address)
{
	__u64 room = SMALLEST_PAGE - address % SMALLEST_PAGE;

	return walk_read_span(walk, to, size, limit, address) ||
	       (room < size && walk_read_span(walk, to, room, limit, address));
}

/* The kind that goes with the name of `type`, whatever its bases are. */
WALK_ROUTINE(asyncio_name_type)
{
	struct asyncio_walk *async = &walk->asyncio;
	const __u8 *name = async->text;
	__u64 head[2];

	if (!walk_read(walk, head, sizeof(head), async->type + walk->layout.asyncio.type_name) ||
	    !asyncio_peek(walk, async->text, TYPE_NAME_MAX, TYPE_NAME_MAX, head[0]))
		return -1;
	async->type_size = head[1];

	if (text_is(name, "_asyncio.Task"))
		return ASYNC_TASK;
	if (text_is(name, "_asyncio.Future"))
		return ASYNC_FUTURE;
	if (text_is(name, "coroutine"))
		return ASYNC_COROUTINE;
	if (text_is(name, "generator"))
		return ASYNC_GENERATOR;
	if (text_is(name, "async_generator"))
		return ASYNC_ASYNC_GENERATOR;
	if (text_is(name, "async_generator_asend") || text_is(name, "async_generator_athrow") ||
	    text_is(name, "coroutine_wrapper") || text_is(name, "anext_awaitable"))
		return ASYNC_WRAPPER;
	if (text_is(name, "function"))
		return ASYNC_FUNCTION;
	if (text_is(name, "method"))
		return ASYNC_METHOD;
	if (text_is(name, "builtin_function_or_method"))
		return ASYNC_BUILTIN;
	if (text_is(name, "str"))
		return ASYNC_STR;
	return text_is(name, "functools.partial") ? ASYNC_PARTIAL : ASYNC_OTHER;
}

/* Fills in the slot for `type`. Nothing is remembered of one that could not be read. */
WALK_INLINE bool asyncio_learn_type(struct walk *walk, struct type_slot *slot)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u64 type = async->type;
	int kind = ASYNC_OTHER;

	for (int bases = 0; bases < TYPE_BASES_MAX && async->type; bases++) {
		kind = asyncio_name_type(walk);
		if (kind != ASYNC_OTHER)
			break;
		if (!walk_read_word(walk, &async->type,
				    async->type + walk->layout.asyncio.type_base))
			return false;
	}
	if (kind < 0)
		return false;
	*slot = (struct type_slot){ type, walk->instance, kind, async->type_size };
	return true;
}

/* The kind of the instances of `type`. This is where the layout of a Task is validated. */
WALK_INLINE int asyncio_classify_type(struct walk *walk)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u64 type = async->type;
	struct type_slot *slot = &async->types[walk_mix(walk->instance, type) % TYPE_SLOTS];

	if (!type || ((slot->address != type || slot->instance != walk->instance) &&
		      !asyncio_learn_type(walk, slot)))
		return ASYNC_OTHER;
	if (slot->kind == ASYNC_TASK && slot->size != async->layout.task_size) {
		async->unfamiliar = true;
		return ASYNC_OTHER;
	}
	async->type_size = slot->size;
	return slot->kind;
}

/* The kind of the object that has been read. */
WALK_INLINE int asyncio_classify(struct walk *walk)
{
	walk->asyncio.type = object_word(walk, walk->layout.asyncio.object_type);
	return asyncio_classify_type(walk);
}

WALK_INLINE bool asyncio_has_frame(enum async_kind kind)
{
	return kind == ASYNC_COROUTINE || kind == ASYNC_GENERATOR || kind == ASYNC_ASYNC_GENERATOR;
}

/* Reads the object at `address` into `object`, and returns its kind. */
WALK_ROUTINE(asyncio_open_address)
{
	struct asyncio_walk *async = &walk->asyncio;
	__u32 span = walk->layout.asyncio.object_span, size;
	int kind;

	if (span < async->layout.task_size)
		span = async->layout.task_size;
	if (!async->address)
		return ASYNC_OTHER;
	if (walk_read_span(walk, async->object, span, ASYNCIO_OBJECT_MAX, async->address))
		return asyncio_classify(walk);

	/* The next page need not be there, if the object ends before it. */
	span = SMALLEST_PAGE - async->address % SMALLEST_PAGE;
	if (!asyncio_check_read(walk, walk_read_span(walk, async->object, span, ASYNCIO_OBJECT_MAX,
						     async->address)))
		return ASYNC_OTHER;
	kind = asyncio_classify(walk);
	size = asyncio_has_frame(kind)
		       ? walk->layout.asyncio.generator_frame + walk->layout.asyncio.frame_locals
		       : async->type_size;
	return kind && asyncio_check_read(walk, size <= span) ? kind : ASYNC_OTHER;
}

WALK_INLINE int asyncio_open(struct walk *walk, __u64 address)
{
	walk->asyncio.address = address;
	return asyncio_open_address(walk);
}

/* Of the future or task that is open. */
WALK_INLINE bool asyncio_is_pending(const struct walk *walk)
{
	return !object_field(walk, __u32, walk->asyncio.layout.future_state);
}

/* Reads into `members` as many of `count` words as fit. */
WALK_INLINE void asyncio_read_members(struct walk *walk, __u64 address, __u64 count)
{
	struct asyncio_walk *async = &walk->asyncio;

	async->member_count = count < MEMBERS_MAX ? count : MEMBERS_MAX;
	if (!asyncio_check_read(walk, asyncio_peek(walk, async->members, 8ULL * async->member_count,
						   sizeof(async->members), address)))
		async->member_count = 0;
}

WALK_INLINE void asyncio_read_tuple(struct walk *walk, __u64 tuple)
{
	__u64 count = 0;

	if (tuple)
		asyncio_read_word(walk, &count, tuple + walk->layout.asyncio.object_body);
	asyncio_read_members(walk, tuple + walk->layout.asyncio.tuple_items, count);
}

enum member_form {
	MEMBERS_PLAIN = 0,
	MEMBERS_IN_CELLS = 1 << 8,
	MEMBERS_WITH_HASHES = 1 << 9, /* every other word */
};

/* Opens the first of `members` that is of the kind in `wanted`. */
WALK_ROUTINE(asyncio_search_members)
{
	struct asyncio_walk *async = &walk->asyncio;

	for (unsigned int at = 0; at < MEMBERS_MAX && at < async->member_count; at++) {
		async->address =
			at % 2 && async->wanted & MEMBERS_WITH_HASHES ? 0 : async->members[at];
		if (async->wanted & MEMBERS_IN_CELLS)
			asyncio_read_word(walk, &async->address,
					  async->address + walk->layout.asyncio.object_body);
		if (asyncio_open_address(walk) == (__u8)async->wanted)
			return true;
	}
	return false;
}

/* Returns `kind`, with such a member open, or else ASYNC_OTHER. */
WALK_INLINE int asyncio_open_member(struct walk *walk, enum async_kind kind, enum member_form form)
{
	walk->asyncio.wanted = (__u32)kind | (__u32)form;
	return asyncio_search_members(walk) ? kind : ASYNC_OTHER;
}
