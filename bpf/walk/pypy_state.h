/* What a walk of a PyPy thread keeps from one step to the next. */
#pragma once

#include "bpf/abi/pypy.h"

#define PYPY_SKIP_LEVELS 8
#define PYPY_SPANS_AT_ONCE 32
#define PYPY_TEXT_AT_ONCE 128
#define PYPY_DISTINCT_MAX 16
#define PYPY_INLINE_MAX 128

/* No code has this id. 0 is that of the runtime's own loops, which the JIT compiles too. */
#define PYPY_ID_UNKNOWN 1

/* vmprof_stack_s: an entry of the shadow stack. */
struct pypy_entry {
	__u64 next, value, kind;
};

/* skipnode_t: a node of the codemap, which has a block of machine code at `key`. */
struct pypy_node {
	__u64 key, block;
	__u64 next[PYPY_SKIP_LEVELS];
};

/* codemap_data_t. */
struct pypy_block {
	__u32 size, words;
	__u64 spans;
};

/* The part of a block that runs one function. Those inlined into it follow, up to word `skip`. */
struct pypy_span {
	__u64 id, start, stop, skip;
};

/* The search for the functions at one address of machine code. */
struct pypy_lookup {
	__u64 address;
	__u32 step;

	/* The block. */
	__u32 level;
	__u64 rejected;
	struct pypy_node node, candidate;
	struct pypy_block block;

	/* The span at hand, and those that were read with it. */
	__u32 at, window, window_size;
	struct pypy_span span, spans[PYPY_SPANS_AT_ONCE];

	/* Of the functions that the block begins in: those around the address, those it leaves. */
	__u32 open, left;
	__u32 returns;	 /* the block does, in place of a jump at its end */
	__u32 must_jump; /* it begins in one function, and never leaves that */
	__u32 mixed;	 /* the inlined ones are not all the same */
	__u32 resume, innermost_end;
	__u64 replayed, last_leaving, scan;
	__u32 distinct_count;
	__u64 distinct[PYPY_DISTINCT_MAX]; /* they, less any way that leads back to one of them */

	/* A piece of the block's machine code, and what is searched for in it. */
	__u64 sought, sought_mask;
	__u8 text[PYPY_TEXT_AT_ONCE + 8];

	/* The result, outermost first. */
	__u32 count;
	__u64 ids[PYPY_INLINE_MAX];
	__u64 first_stop; /* where in the block the first of them ends */
};

enum pypy_call_kind {
	CALL_UNREAD,
	CALL_OTHER,	/* of no Python function, or by way of the interpreter's own entry */
	CALL_NEW,	/* of a function that is not inlined */
	CALL_CONTINUED, /* of the loop of the innermost inlined function */
	CALL_EITHER,	/* it raised while it was traced, and then the JIT notes no leaving */
};

/* See pypy_call.h. */
struct pypy_call {
	__u32 kind, in_helper;
	__u64 target;
	__u64 from; /* its own address while the target is being looked up, and else 0 */
};

enum pypy_how {
	HOW_INTERPRETED,
	HOW_COMPILED,
	HOW_INLINED,
};

/* The next of the interpreter's own frames. */
struct pypy_frame {
	__u64 id; /* of its code, or 0 once the frames are lost from sight */
	__u64 code, back;
	__u32 offset;
};

struct pypy_walk {
	__u32 phase, budget;
	__u64 thread_at;

	struct pypy_entry entry;
	__u64 compiled_at; /* where that lies, on the C stack, if it is one of machine code */
	__u64 cycle_mark;
	__u32 entries, depth, pending;

	__u64 entered; /* the function that the last entry ran as machine code */
	__u64 called;  /* the same, but kept past the stubs that lie between it and its caller */

	/* The function that is being added, and its code object if that is at hand. */
	__u64 id, code;
	__u32 how, data_size;

	struct pypy_frame frame;
	struct pypy_lookup lookup;
	struct pypy_call call;

	/* Copies of the target's objects. The slack lets a masked offset be read as 8 bytes. */
	__u8 object[PYPY_CODE_MAX + 8];
};
