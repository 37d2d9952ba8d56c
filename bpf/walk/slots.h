/* Each CPU's cache of code objects. What a key is, and what proves a hit, is up to the runtime. */
#pragma once

#include "bpf/walk/env.h"

#define SLOT_PROBES 8

WALK_INLINE __u64 slot_home(const struct walk *walk, __u64 key)
{
	return ((key ^ walk->instance) * 0x9e3779b97f4a7c15 >> (64 - CODE_SLOTS_LOG)) & ~1;
}

/* Of the two slots at its home, the one that may have `key`. It takes no branch. */
WALK_INLINE __u64 slot_guess(const struct walk *walk, __u64 key)
{
	__u64 at = slot_home(walk, key), other = walk->slots[at].key ^ key, negated = -other;

	bounded(negated);
	at |= (other | negated) >> 63;
	bounded(at);
	return at % CODE_SLOTS;
}

WALK_INLINE bool slot_holds(const struct walk *walk, const struct code_slot *slot, __u64 key)
{
	return slot->key == key && slot->instance == walk->instance;
}

WALK_INLINE __u64 slot_proof(const struct walk *walk, __u32 stamp)
{
	return (struct code_slot){ .instance = walk->instance, .stamp = stamp }.proof;
}

WALK_ROUTINE(slot_search)
{
	__u64 key = walk->slot_key;
	__u32 home = slot_home(walk, key), oldest = 0;

	for (int probe = 0; probe < SLOT_PROBES; probe++) {
		__u32 at = (home + probe) % CODE_SLOTS;
		const struct code_slot *slot = &walk->slots[at];
		__u32 age = (__u16)(walk->serial - slot->used);

		if (!slot->key || slot_holds(walk, slot, key))
			return at;
		/* One number, so that the verifier has one comparison to follow. */
		if (age * CODE_SLOTS + at > oldest)
			oldest = age * CODE_SLOTS + at;
	}
	return oldest >= CODE_SLOTS ? oldest % CODE_SLOTS : CODE_UNKNOWN;
}

/* The slot that has `key`, or else the stalest that this walk has not used, or CODE_UNKNOWN. */
WALK_INLINE __u32 slot_choose(struct walk *walk, __u64 key)
{
	__u64 guess = slot_guess(walk, key);

	if (slot_holds(walk, &walk->slots[guess], key))
		return guess;
	walk->slot_key = key;
	return slot_search(walk);
}
