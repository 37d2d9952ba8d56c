/*
 * Tells a Lock or an RLock from whatever else sleeps on a futex, such as a queue or a semaphore.
 * Only a mutex has a holder. runtime/cpython/locks.c describes the objects.
 */
#pragma once

#include "bpf/event.h"

/* A shorter wait is not worth the search, nor the stack of the thread that ends it. */
#define MUTEX_WAIT_MIN_NS 2000000

#define FUTEX_COMMAND 0x7f
#define FUTEX_WAKE 1

#define FRAME_WORDS_MAX 128
#define THREAD_MODULE 0x2e6461657268745f /* "_thread." */

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word = 0;

	if (address >= 4096 && address % 8 == 0)
		bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* An object's type lies before its body, and a type's name follows its size. */
__noinline int object_mutex_flag(__u64 object, __u32 body)
{
	__u64 name = user_word(user_word(object + body - 8) + body + 8), start = 0;

	if (!name || bpf_probe_read_user(&start, sizeof(start), (void *)name))
		return 0;
	return start == THREAD_MODULE ? WAITED_FOR_MUTEX : WAITED_FOR_NO_MUTEX;
}

/* A slot may hold the object that points to the semaphore, or a method that is bound to that. */
__noinline int slot_mutex_flag(__u64 slot, __u64 futex, __u32 body)
{
	__u64 object = user_word(slot) & ~STACK_REFERENCE_TAGS;

	if (user_word(object + body) != futex)
		object = user_word(object + body + 8);
	return user_word(object + body) == futex ? object_mutex_flag(object, body) : 0;
}

/* For the stack that has just been walked: WAITED_FOR_MUTEX, WAITED_FOR_NO_MUTEX or 0. */
__noinline int futex_mutex_flag(__u64 futex)
{
	const struct walk *walk = walk_of(bpf_get_smp_processor_id());
	__u64 leaf, size;
	__u32 body;

	if (!walk || walk->loss || walk->layout.kind != RUNTIME_CPYTHON)
		return 0;
	body = walk->layout.cpython.bytes_size;
	if (object_mutex_flag(user_word(futex - 8) - body, body) == WAITED_FOR_MUTEX)
		return WAITED_FOR_MUTEX;
	leaf = walk->cpython.leaf;
	size = walk->layout.cpython.thread_chunk ? walk->cpython.top - leaf : ~0ULL;
	WALK_ROLLED for (__u32 at = 0; at < 8 * FRAME_WORDS_MAX && at < size; at += 8)
	{
		int flag = slot_mutex_flag(leaf + at, futex, body);

		if (flag)
			return flag;
	}
	return WAITED_FOR_NO_MUTEX;
}
