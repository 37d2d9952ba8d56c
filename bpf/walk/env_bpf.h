/* The walkers' environment in the kernel. */
#pragma once

#include "bpf/maps.h"

#define WALK_INLINE static __always_inline
#define WALK_ALIGNMENT(type) sizeof(type) /* or clang would load it byte by byte */

#define bounded(value) asm volatile("" : "+r"(value))

#define WALK_ROLLED _Pragma("nounroll")

#define walk_option(walk, option) (settings.walk_options & (option))

WALK_INLINE struct walk *walk_of(__u32 cpu)
{
	return bpf_map_lookup_elem(&walks, &cpu);
}

WALK_INLINE bool walk_read(struct walk *walk, void *to, __u64 size, __u64 address)
{
	return !bpf_probe_read_user(to, size, (const void *)address);
}

WALK_INLINE bool walk_emit(struct walk *walk, void *record, __u64 size, bool urgent)
{
	return ring_send(record, size, urgent);
}

/*
 * The verifier checks a global function once, whoever calls it and however often. On Linux 5.10
 * its arguments can only be numbers, so it finds the walk again by its CPU. Calls nest at most 8
 * deep, counting the program itself, and a loop takes two levels.
 */
#define WALK_ROUTINE(name)                                                                         \
	WALK_INLINE int name##_body(struct walk *walk);                                            \
	__noinline int name##_on(__u32 cpu)                                                        \
	{                                                                                          \
		struct walk *walk = walk_of(cpu);                                                  \
                                                                                                   \
		return walk ? name##_body(walk) : 1;                                               \
	}                                                                                          \
	WALK_INLINE int name(struct walk *walk)                                                    \
	{                                                                                          \
		return name##_on(walk->cpu);                                                       \
	}                                                                                          \
	WALK_INLINE int name##_body(struct walk *walk)

/*
 * Two short loops of global functions cost the verifier next to nothing, need no bpf_loop(), and
 * make direct calls where that makes indirect ones.
 */
#define WALK_BATCH 128
#define WALK_REPEAT(times, done)                                                                   \
	WALK_ROLLED for (int i = 0; i < (times); i++)                                              \
	{                                                                                          \
		if (done)                                                                          \
			return true;                                                               \
	}                                                                                          \
	return false
#define WALK_LOOP(name, step, limit)                                                               \
	__noinline int name##_batch(__u32 cpu)                                                     \
	{                                                                                          \
		WALK_REPEAT(WALK_BATCH, step##_on(cpu));                                           \
	}                                                                                          \
	WALK_INLINE bool name(struct walk *walk)                                                   \
	{                                                                                          \
		WALK_REPEAT((limit) / WALK_BATCH, name##_batch(walk->cpu));                        \
	}

/* Takes the place of a walker that is turned off: see user/kernel/prune.h. */
__noinline int walk_nothing_on(__u32 cpu)
{
	return 0;
}
