/* Everything that one walk needs. It is too large for the BPF stack, so each CPU has one. */
#pragma once

#include "bpf/abi.h"
#include "bpf/walk/asyncio_state.h"
#include "bpf/walk/native_state.h"
#include "bpf/walk/pypy_state.h"
#include "bpf/walk/request_state.h"

#define CHUNK_SIZE 16384
#define SHORT_STR_MAX 192 /* with its header */
#define HASH_BLOCK 64

/* What is remembered of a thread from one sample to the next. */
struct thread_memo {
	__u64 state; /* the runtime's, for this thread */
	__u64 main_interpreter;
	__u64 collecting_frame; /* see cpython_gc.h */
	__u32 instance;
	__u32 sleeps; /* how often it had blocked */
	__u16 misses; /* searches in a row that found no state */
	__u8 sound;   /* its last stack was whole */
	__u8 samples; /* counted only while it is new: see cpython_introduce() */
};

struct code_slot {
	__u64 key;	/* the code object's address, and which thread's copy of its bytecode */
	__u64 bytecode; /* on PyPy, where the code object was last seen */
	union {
		struct {
			__u32 instance;
			__u32 stamp; /* while this stays the same, so does the fingerprint */
		};
		__u64 proof; /* both, for one comparison */
	};
	__u32 fingerprint;
	__u16 used; /* by this walk */
	__u16 frame_words;
};

/* What few samples need of a slot. */
struct code_history {
	__u32 lines;	  /* as in struct code_identity */
	__u16 first_term; /* see cpython_lease.h */
	__u8 is_old;
	__u8 lifetime;
};

struct cpython_walk {
	/* The thread. */
	__u64 interpreter, next_interpreter, candidate, cframe;
	__u64 inner_state; /* while the states of outer interpreters are searched for */
	__u32 budget, generation;
	__u64 leased; /* CODE_LEASED if the generation is only a term of time, or else 0 */

	/* The frame that comes next, and what is known of those before it. */
	__u64 frame, leaf, base, collecting, cycle_mark;
	__u32 steps, depth;
	__u64 lowest; /* the last that was on the data stack */
	__u8 at_entry, check_leaf, data_stack_used, compiled;
	__u8 lowest_started, translated, may_join, outermost;
	__u16 unit;
	__u64 translated_type; /* see cpython_frame.h */

	/* The part of the data stack that is in `frames`, and the chunk to read after it. */
	__u64 window, window_size, chunk, top;
	__u32 window_length; /* of the sample, when a frame object was last read */

	/* The code object being looked up, and the last one that was. */
	__u64 key, last_key, last_file;
	__u32 slot, version, stamp, last_file_hash, data_size;
	__u32 checked; /* by its fingerprint, and not only by a stamp */

	/* The last module that was checked, and the depth of the root if runpy is running that. */
	__u32 module_slot, runpy_depth;

	/* Copies of the target's objects. The slack lets a masked offset be read as 8 bytes. */
	__u8 thread[CPYTHON_THREAD_MAX + 16];
	__u8 code[CPYTHON_CODE_MAX + 8];
	__u8 header[SHORT_STR_MAX + HASH_BLOCK];
	__u64 word;
	__u8 frames[CHUNK_SIZE + CPYTHON_FRAME_MAX + 8];
};

/* See mappings.h. */
struct mapping_search {
	__u64 root, next, entry, last;
	__u64 anchor;
	__u32 layout, claim; /* of the best so far */
	__u32 unfamiliar;
	struct binary_key key;
	__u64 pivots[15]; /* not on the stack, of which a chain of calls has 512 bytes in all */
};

struct walk {
	/* Set by the caller. */
	__u32 busy;
	__u32 cpu;
	__u32 layout_id;
	__u32 instance;
	__u64 anchor;
	__u64 thread_pointer;
	__u64 pc, sp; /* in user space, if the layout asks for them */
	struct thread_memo thread;
	struct layout layout;

	__u32 loss; /* why there is no stack */
	__u16 serial;
	__u64 introduced_ns; /* when this CPU last woke user space for a new thread */
	__u64 slot_key;	     /* see slots.h */
	union {
		struct cpython_walk cpython;
		struct pypy_walk pypy;
	};
	struct mapping_search search; /* the runtime's results must outlast a native walk */
	struct asyncio_walk asyncio;
	struct native_walk native;
	struct request_walk request;

	struct raw_sample sample;
	struct code_slot slots[CODE_SLOTS];
	struct code_history histories[CODE_SLOTS];
	union {
		struct raw_code code;
		struct raw_process process;
	};
};
