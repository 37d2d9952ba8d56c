/* Interleaves a thread's Python frames with its native stack. */
#pragma once

#include "model/native.h"
#include "resolve/draft.h"

enum native_role {
	ROLE_OTHER,
	ROLE_INTERPRETER,
	ROLE_EVAL, /* the eval loop, by its symbol */
	ROLE_JIT,
	ROLE_TRAMPOLINE,
	ROLE_WRAPPER, /* Cython's, around the function of the same name that it calls */
	ROLE_GAP,     /* frames are missing here */
	ROLE_OWNER,   /* no frame: the one before takes up the entry at `address` */
};

struct native_frame {
	struct frame *frame;
	uint64_t address; /* its pc, where the walk was asked for those */
	enum native_role role;
	bool greenlet;	/* see struct site */
	bool inlined;	/* into the next */
	uint32_t place; /* set by the interleaving: 1 + its index in the result, or 0 if it is
			   hidden */
};

/* Leaf first. */
typedef VEC(struct native_frame) native_list;

/*
 * Appends to `merged` the frames of both. Returns false if the eval loops and the Python frames
 * could not be paired, so that some of those stand apart, beyond a marker.
 */
bool interleave_stacks(const struct draft *python, native_list *natives,
		       const struct native_options *options, struct draft *merged);
