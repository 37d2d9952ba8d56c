/* A stack on its way from words to frames. Each pass of the resolver rewrites it. */
#pragma once

#include "base/vec.h"
#include "bpf/abi.h"
#include "model/frame.h"

struct draft_frame {
	struct frame *frame;
	uint64_t address; /* from WORD_ADDRESS, or 0 */
	uint64_t entry;	  /* from WORD_ENTRY, on the outermost frame of a call from C; or 0 */
	bool joined;	  /* from WORD_JOINED */
};

/* Leaf first. */
struct draft {
	const struct raw_sample *raw;
	VEC(struct draft_frame) frames;
	enum loss flaw; /* why the stack is not whole, if it is not */
	bool collecting;
};

static inline void draft_add(struct draft *draft, struct frame *frame)
{
	vec_push(&draft->frames, (struct draft_frame){ .frame = frame });
}
