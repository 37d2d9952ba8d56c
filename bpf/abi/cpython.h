/*
 * Where things are in one build of CPython. A field named after a member is that member's offset,
 * and 0 where the version has none. scripts/probes/layout.c says how each is derived.
 */
#pragma once

#include <linux/types.h>

/* The callers of the module that `python -m` runs: _run_module_as_main() and _run_code(). */
#define RUNPY_FRAMES 2

/* The walker reads each of these objects whole, into a buffer of this size. */
#define CPYTHON_THREAD_MAX 512
#define CPYTHON_FRAME_MAX 128
#define CPYTHON_CODE_MAX 256
#define CPYTHON_HEADER_MAX 128 /* of a str or a bytes */

#define CPYTHON_FIELDS(FIELD)                                                                      \
	FIELD(runtime_interpreters)                                                                \
	FIELD(runtime_current)	  /* the thread state that holds the one GIL, up to 3.11 */        \
	FIELD(runtime_finalizing) /* where there are leases: see walk/cpython_lease.h */           \
	FIELD(interpreter_next)                                                                    \
	FIELD(interpreter_id)                                                                      \
	FIELD(interpreter_threads)                                                                 \
	FIELD(interpreter_code_generation) /* see walk/cpython_code.h */                           \
	FIELD(interpreter_size)                                                                    \
	FIELD(expected_interpreter_size) /* if they differ, the member above may have moved */     \
	FIELD(thread_span)		 /* how much of the object its fields reach into */        \
	FIELD(thread_next)                                                                         \
	FIELD(thread_interpreter)                                                                  \
	FIELD(thread_id)                                                                           \
	FIELD(thread_status)                                                                       \
	FIELD(thread_frame) /* 0 where it is found through thread_cframe */                        \
	FIELD(thread_cframe)                                                                       \
	FIELD(thread_base_frame)                                                                   \
	FIELD(thread_chunk)    /* followed by datastack_top */                                     \
	FIELD(thread_executor) /* only in a build whose JIT makes machine code */                  \
	FIELD(status_gilstate) /* masks in thread_status */                                        \
	FIELD(status_active)                                                                       \
	FIELD(cframe_frame)                                                                        \
	FIELD(cframe_previous)                                                                     \
	FIELD(frame_span)                                                                          \
	FIELD(frame_previous)                                                                      \
	FIELD(frame_code)                                                                          \
	FIELD(frame_instruction)                                                                   \
	FIELD(frame_index_unit) /* not 0 where the instruction is an int, counting so many bytes   \
				 */                                                                \
	FIELD(frame_owner)                                                                         \
	FIELD(frame_is_entry)                                                                      \
	FIELD(frame_tlbc_index)                                                                    \
	FIELD(frame_executor) /* where an entry keeps thread_executor for its caller */            \
	FIELD(frame_object)   /* 0 where a frame is itself an object */                            \
	FIELD(frame_trace)    /* 3.10: followed by f_stackdepth and f_gen */                       \
	FIELD(frame_object_line)                                                                   \
	FIELD(yield_before) /* how far a suspended frame has moved past its yield */               \
	FIELD(yield_unit)   /* the opcode, and with yield_before the argument too */               \
	FIELD(yield_unit_traced)                                                                   \
	FIELD(object_type)                                                                         \
	FIELD(type_name)                                                                           \
	FIELD(owner_entry) /* this value of frame_owner, and any above, marks a call from C */     \
	FIELD(code_span)                                                                           \
	FIELD(code_name)                                                                           \
	FIELD(code_qualname)                                                                       \
	FIELD(code_file)                                                                           \
	FIELD(code_lines)                                                                          \
	FIELD(code_first_line)                                                                     \
	FIELD(code_version)                                                                        \
	FIELD(code_frame_words)                                                                    \
	FIELD(code_bytecode)                                                                       \
	FIELD(code_tlbc)                                                                           \
	FIELD(str_length) /* followed by the hash */                                               \
	FIELD(str_state)                                                                           \
	FIELD(str_kind_shift) /* in str_state; `compact` and `ascii` follow the kind's 3 bits */   \
	FIELD(str_ascii_data)                                                                      \
	FIELD(str_compact_data)                                                                    \
	FIELD(bytes_size)                                                                          \
	FIELD(bytes_data)

struct cpython_layout {
#define FIELD(name) __u32 name;
	CPYTHON_FIELDS(FIELD)
#undef FIELD
};
