/*
 * A lock's body starts with a pointer to a semaphore, which is the futex; or, from 3.13, with a
 * PyMutex, whose address a waiter keeps just before a semaphore of its own. An RLock has its owner
 * next. A Lock has none, but a `with` statement keeps its __exit__ on the frame's value stack.
 */
#include "runtime/cpython/locks.h"

#include <string.h>

#include "runtime/cpython/object.h"
#include "runtime/paged.h"

#define REFERENCE_TAGS 3ULL
#define FRAME_WORDS_MAX 512
#define FRAMES_SEARCHED 1024
#define TABLE_BYTES_MAX 16384

/* Up to 3.10, a frame's locals follow its count of blocks, and 20 blocks of three ints. */
#define BLOCKS_MAX 20
#define BLOCKS_BEFORE_LOCALS 240
#define BLOCK_COUNT_BEFORE_LOCALS 248
#define VALUE_STACK_AFTER_CODE 32

/* A `with` statement that a thread is in. */
struct with_block {
	uint64_t lock, thread_id;
};

struct search {
	struct instance *paged;
	struct cpython_heap heap;
	const struct cpython_layout *layout;
	thread_list threads;
	VEC(struct with_block) claims;
	bool claims_read;
};

static uint64_t word(const struct search *search, uint64_t address)
{
	return cpython_word(&search->heap, address);
}

static uint64_t reference(const struct search *search, uint64_t address)
{
	return word(search, address) & ~REFERENCE_TAGS;
}

static uint64_t member(const struct search *search, uint64_t object, size_t index)
{
	return word(search, object + search->heap.layout.object_body + 8 * index);
}

static bool is_a(const struct search *search, uint64_t object, const char *type)
{
	return cpython_type_is(&search->heap, object, type);
}

static bool is_lock(const struct search *search, uint64_t object)
{
	return is_a(search, object, "_thread.lock") || is_a(search, object, "_thread.RLock");
}

static uint64_t leaf_frame(const struct search *search, uint64_t state)
{
	const struct cpython_layout *layout = search->layout;

	if (layout->thread_frame)
		return word(search, state + layout->thread_frame);
	return word(search, word(search, state + layout->thread_cframe) + layout->cframe_frame);
}

static uint64_t self_of(const struct search *search, uint64_t frame)
{
	return reference(search, frame + search->heap.layout.frame_locals);
}

/* A stale slot does no harm, since only one lock has that semaphore. */
static uint64_t awaited_lock(const struct search *search, uint64_t frame, uint64_t futex)
{
	uint64_t parked_on = word(search, futex - 8) - search->heap.layout.object_body;

	if (is_lock(search, parked_on))
		return parked_on;
	for (size_t at = 0; frame && at < FRAME_WORDS_MAX; at++) {
		uint64_t object = self_of(search, frame + 8 * at);

		if (object && member(search, object, 0) != futex)
			object = member(search, object, 1);
		if (object && member(search, object, 0) == futex)
			return is_lock(search, object) ? object : 0;
	}
	return 0;
}

/* As Objects/exception_handling_notes.txt has it: six bits a byte, the highest first. */
static uint64_t varint_read(const uint8_t **at, const uint8_t *end)
{
	uint64_t value = 0;

	while (*at < end) {
		value = value << 6 | (**at & 63);
		if (!(*(*at)++ & 64))
			break;
	}
	return value;
}

/* How much of the value stack the handler of an instruction keeps. That much is surely alive. */
static size_t handler_depth(const struct search *search, uint64_t code, uint64_t instruction)
{
	uint64_t table = word(search, code + search->heap.layout.code_flags - 8);
	uint64_t size = member(search, table, 0);
	uint8_t bytes[TABLE_BYTES_MAX];

	if (!size || size > sizeof(bytes) ||
	    memory_read(&search->heap.instance->memory, table + search->layout->bytes_data, bytes,
			size))
		return 0;
	for (const uint8_t *at = bytes, *end = bytes + size; at < end;) {
		uint64_t start = varint_read(&at, end), length = varint_read(&at, end), depth;

		varint_read(&at, end);
		depth = varint_read(&at, end) >> 1;
		if (instruction - start < length)
			return depth;
	}
	return 0;
}

static uint64_t bytecode_of(const struct search *search, uint64_t frame, uint64_t code)
{
	const struct cpython_layout *layout = search->layout;
	uint32_t copy =
		layout->frame_tlbc_index ? word(search, frame + layout->frame_tlbc_index) : 0;

	return copy ? word(search, word(search, code + layout->code_tlbc) + 8 + 8ULL * copy)
		    : code + layout->code_bytecode;
}

/* The part of a value stack that lies under the innermost `try` or `with`. */
struct slots {
	uint64_t first, count;
};

static struct slots guarded_slots(const struct search *search, uint64_t frame)
{
	const struct cpython_layout *layout = search->layout;
	uint64_t locals = frame + search->heap.layout.frame_locals;
	uint64_t code = reference(search, frame + layout->frame_code), names, offset;
	uint32_t blocks;

	if (!layout->frame_owner) {
		blocks = word(search, locals - BLOCK_COUNT_BEFORE_LOCALS);
		if (!blocks || blocks > BLOCKS_MAX)
			return (struct slots){ 0 };
		return (struct slots){
			word(search, frame + layout->frame_code + VALUE_STACK_AFTER_CODE),
			(uint32_t)word(search, locals - BLOCKS_BEFORE_LOCALS + 12ULL * blocks - 4)
		};
	}
	if ((uint8_t)word(search, frame + layout->frame_owner) >= layout->owner_entry)
		return (struct slots){ 0 };
	names = word(search, code + search->heap.layout.code_local_names);
	offset = word(search, frame + layout->frame_instruction) - bytecode_of(search, frame, code);
	return (struct slots){ locals + 8 * member(search, names, 0),
			       handler_depth(search, code, offset / 2) };
}

static bool is_exit_of_builtin(const struct search *search, uint64_t method)
{
	char name[sizeof("__exit__")];

	return !memory_read(&search->heap.instance->memory, word(search, member(search, method, 0)),
			    name, sizeof(name)) &&
	       !memcmp(name, "__exit__", sizeof(name));
}

static uint64_t lock_of_condition(const struct search *search, uint64_t object)
{
	return is_a(search, object, "Condition") ? cpython_attribute(&search->heap, object, "_lock")
						 : 0;
}

/* The slot has a bound method; or, from 3.14, an unbound one, with its object in the next. */
static uint64_t lock_entered(const struct search *search, uint64_t slot, bool is_last)
{
	uint64_t method = reference(search, slot), next = is_last ? 0 : reference(search, slot + 8);

	if (is_a(search, method, "builtin_function_or_method"))
		return is_exit_of_builtin(search, method) ? member(search, method, 1) : 0;
	if (is_a(search, method, "method_descriptor"))
		return cpython_text_is(&search->heap, member(search, method, 1), "__exit__") ? next
											     : 0;
	if (is_a(search, method, "method"))
		return lock_of_condition(search, member(search, method, 1));
	return is_a(search, method, "function") ? lock_of_condition(search, next) : 0;
}

/* Condition.wait() lets go of the lock that its caller has entered. */
static uint64_t lock_lent(const struct search *search, uint64_t frame)
{
	uint64_t code = reference(search, frame + search->layout->frame_code);

	if (!cpython_text_is(&search->heap, word(search, code + search->layout->code_name), "wait"))
		return 0;
	return lock_of_condition(search, self_of(search, frame));
}

static void add_claims(struct search *search, const struct cpython_thread *thread)
{
	uint64_t frame = leaf_frame(search, thread->state), lent = 0;

	for (size_t depth = 0; frame && depth < FRAMES_SEARCHED; depth++) {
		struct slots slots = guarded_slots(search, frame);

		lent = lent ?: lock_lent(search, frame);
		for (size_t at = 0; at < MIN(slots.count, FRAME_WORDS_MAX); at++) {
			uint64_t lock =
				lock_entered(search, slots.first + 8 * at, at + 1 == slots.count);

			if (!lock || lock == lent)
				continue;
			/* A thread that runs may have left the statement meanwhile. */
			paged_refresh(search->paged);
			if (guarded_slots(search, frame).count > at)
				vec_push(&search->claims, (struct with_block){ lock, thread->id });
		}
		frame = word(search, frame + search->layout->frame_previous);
	}
}

/* If two threads are inside `with`, the lock was released by hand, and neither is believed. */
static uint64_t sole_claimant(struct search *search, uint64_t lock)
{
	uint64_t found = 0;

	if (!search->claims_read)
		vec_for_each(&search->threads, thread)
			add_claims(search, thread);
	search->claims_read = true;
	vec_for_each(&search->claims, claim) {
		if (claim->lock == lock && found && found != claim->thread_id)
			return 0;
		found = claim->lock == lock ? claim->thread_id : found;
	}
	return found;
}

static void explain(struct search *search, struct futex_wait *wait, uint64_t frame)
{
	uint64_t lock = awaited_lock(search, frame, wait->address), self = self_of(search, frame);
	int64_t owner;

	wait->is_mutex = lock;
	if (!lock)
		return;
	if (is_a(search, lock, "_thread.RLock"))
		wait->holder_id = member(search, lock, 1);
	else if (is_a(search, self, "_ModuleLock") &&
		 cpython_attribute(&search->heap, self, "wakeup") == lock &&
		 cpython_int(&search->heap, cpython_attribute(&search->heap, self, "owner"),
			     &owner))
		wait->holder_id = owner;
	else
		wait->holder_id = sole_claimant(search, lock);
}

void cpython_locks(const struct instance *instance, struct futex_wait *waits, size_t count)
{
	struct instance *paged = paged_new(instance, PAGED_MAX);
	struct search search = { paged, cpython_heap_of(paged),
				 .layout = &instance->interpreter->layout.cpython };
	address_list interpreters = { 0 };

	cpython_interpreters(&search.heap, &interpreters);
	vec_for_each(&interpreters, interpreter)
		cpython_threads(&search.heap, *interpreter, &search.threads);
	for (struct futex_wait *wait = waits; wait < waits + count; wait++)
		vec_for_each(&search.threads, thread)
			if (thread->id == wait->thread_id && !wait->is_mutex)
				explain(&search, wait, leaf_frame(&search, thread->state));
	vec_release(&interpreters);
	vec_release(&search.threads);
	vec_release(&search.claims);
	free(paged);
}
