/* The stacks of a profile as they read: labels dropped, frames that read alike merged, sorted. */
#pragma once

#include "aggregate/profile.h"

struct spelling {
	char *text;
	size_t length;
	const struct frame *frame; /* one of those that read so */
};

struct spelled_stack {
	const uint32_t *frames; /* root first; indices of spellings */
	uint32_t depth;
	uint64_t count, before;
};

struct stacks {
	VEC(struct spelling) spellings; /* in alphabetical order */
	uint32_t *spelling_of;		/* by the profile's frame id */
	VEC(struct spelled_stack) list; /* in alphabetical order, a caller before its callees */
	uint32_t *slots;
};

/* frame_spell() or function_spell(). */
typedef char *spell_fn(const struct frame *frame);

/* Only the spellings. */
void stacks_spell(struct stacks *stacks, const struct profile *profile, spell_fn *spell);

/* The spellings and the list. Given a `before`, it has the stacks of both, by function. */
void stacks_collect(struct stacks *stacks, const struct profile *profile,
		    const struct profile *before);
void stacks_release(struct stacks *stacks);
