/* Where things are in the objects of one build of CPython. */
#pragma once

#include "runtime/cpython/object.h"

/* Offsets and sizes, and 0 where the version has none. scripts/probes/heap.c derives each. */
struct heap_layout {
	uint32_t interpreter_size, thread_size;
	uint32_t references_local, references_shared; /* only in a free-threaded build */
	uint32_t gc_header, flag_preheader;	      /* what precedes an object */
	uint32_t type_item_size, type_weak_list, type_dict, type_bases, type_mro, type_subclasses;
	uint32_t list_allocated, set_small_table;
	uint32_t bytearray_allocated, bytearray_data, bytearray_owner;
	uint32_t keys_usable, values_embedded;
	uint32_t weakref_callback, traceback_next;
	uint32_t exception_args, exception_traceback, exception_context, exception_cause;
	uint32_t module_def, module_def_size, module_state, module_state_size;
	uint32_t function_code, function_defaults, function_keyword_defaults, function_closure;
	uint32_t code_stack_size;
	uint32_t generator_name, generator_frame, generator_state, generator_cleared;
	uint32_t frame_object_data, frame_object_own_data, frame_globals, frame_locals_dict;
	uint32_t frame_stack_pointer, frame_slots_used, frame_stack_depth; /* a version has one */

	uint32_t pool_size; /* of pymalloc; the rest is of mimalloc */
	uint32_t segment_alignment, segment_size, segment_slice_count, segment_slice_entries;
	uint32_t segment_slices, slice_bytes, slice_size, slice_used, slice_block_size;
};

struct heap_layout heap_layout_of(const struct interpreter *interpreter);
