/* The walkers' environment in user space. */
#pragma once

#include <stddef.h>

#define WALK_INLINE static inline __attribute__((unused))
#define WALK_ALIGNMENT(type) 1

#define bounded(value) ((void)0)

/* On the host, every struct walk is the first member of one of these. */
struct host_walk {
	struct walk walk;
	unsigned int options;
	bool (*read)(void *context, void *to, size_t size, __u64 address);
	void (*emit)(void *context, const void *record, size_t size);
	void *context;
};

#define WALK_ROLLED

#define walk_option(walk, option) (((struct host_walk *)(walk))->options & (option))

WALK_INLINE bool walk_read(struct walk *walk, void *to, __u64 size, __u64 address)
{
	struct host_walk *host = (struct host_walk *)walk;

	return host->read(host->context, to, size, address);
}

WALK_INLINE bool walk_emit(struct walk *walk, void *record, __u64 size, bool urgent)
{
	struct host_walk *host = (struct host_walk *)walk;

	host->emit(host->context, record, size);
	return true;
}

#define WALK_ROUTINE(name) WALK_INLINE int name(struct walk *walk)

#define WALK_LOOP(name, step, limit)                                                               \
	WALK_INLINE bool name(struct walk *walk)                                                   \
	{                                                                                          \
		for (int i = 0; i < (limit); i++)                                                  \
			if (step(walk))                                                            \
				return true;                                                       \
		return false;                                                                      \
	}
