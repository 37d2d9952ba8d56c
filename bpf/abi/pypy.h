/* Where things are in one build of PyPy. user/runtime/pypy/recognise.c says how each is derived. */
#pragma once

#include <linux/types.h>

/* The walker reads each of these objects whole, into a buffer of this size. */
#define PYPY_THREAD_MAX 128
#define PYPY_FRAME_MAX 128
#define PYPY_CODE_MAX 256

/* The part of struct pypy_threadlocal_s that is the same in every build. */
struct pypy_thread {
	__s32 ready;
	__u32 unused;
	__u64 stack_end, previous, next;
};

#define PYPY_THREAD_READY 42
#define PYPY_THREAD_HEAD (-1)

#define PYPY_ID_STEP 4 /* the ids of code objects are its multiples */

/* Every object begins with its type. A string's bytes follow this. */
struct pypy_string {
	__u32 type, flags;
	__u64 hash, size;
};

/* Addresses, counted from the anchor. */
struct pypy_range {
	__s32 start;
	__u32 size;
};

/* The anchor is the head of the list of threads. A `_type` is that of an object's header. */
struct pypy_layout {
	__s32 codemap, gil;		       /* from the anchor; 0 where there is none */
	struct pypy_range compiler, collector; /* their machine code; empty where not known */
	__u32 thread_span, thread_id, thread_context, thread_stack;
	__u32 context_frame;
	__u32 frame_type, frame_span, frame_token, frame_back, frame_instruction, frame_code;
	__u32 reference_type, reference_forced; /* stands in for a frame that the JIT left out */
	__u32 code_type, code_span, code_id, code_first_line;
	__u32 code_parts[4]; /* by enum code_part; 0 where there is none */
	__u32 string_type;
};

/* Like a WORD_CODE, but its offset holds only if the sample does not have PYPY_LINES_UNSURE. */
#define PYPY_WORD_LINE WORD_PRIVATE
#define PYPY_LINES_UNSURE SAMPLE_PRIVATE
