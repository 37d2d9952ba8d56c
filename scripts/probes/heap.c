/* The rows of struct heap_layout: what it takes to size objects and to follow their references. */
#include "probe.h"

#if SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_moduleobject.h>
#endif
#ifdef Py_GIL_DISABLED
#include <internal/pycore_mimalloc.h>
#endif

static void objects(void)
{
#if SINCE(13)
	EXPORTED(interpreter_size, interpreter_state.size);
	EXPORTED(thread_size, thread_state.size);
#else
	VALUE(interpreter_size, sizeof(PyInterpreterState));
	VALUE(thread_size, sizeof(PyThreadState));
#endif
#ifdef Py_GIL_DISABLED
	OFFSET(references_local, PyObject, ob_ref_local);
	OFFSET(references_shared, PyObject, ob_ref_shared);
	static_assert(_Py_REF_SHARED_SHIFT == 2, "");
#else
	VALUE(gc_header, sizeof(PyGC_Head));
#endif
#if SINCE(12)
	VALUE(flag_preheader, Py_TPFLAGS_PREHEADER);
#elif SINCE(11)
	VALUE(flag_preheader, Py_TPFLAGS_MANAGED_DICT);
#endif
	OFFSET(type_item_size, PyTypeObject, tp_itemsize);
	OFFSET(type_weak_list, PyTypeObject, tp_weaklistoffset);
	OFFSET(type_dict, PyTypeObject, tp_dict);
	OFFSET(type_bases, PyTypeObject, tp_bases);
	OFFSET(type_mro, PyTypeObject, tp_mro);
	OFFSET(type_subclasses, PyTypeObject, tp_subclasses);
	OFFSET(list_allocated, PyListObject, allocated);
	OFFSET(set_small_table, PySetObject, smalltable);
	OFFSET(bytearray_allocated, PyByteArrayObject, ob_alloc);
	OFFSET(bytearray_data, PyByteArrayObject, ob_bytes);
#if SINCE(15)
	OFFSET(bytearray_owner, PyByteArrayObject, ob_bytes_object);
#endif
#if SINCE(11)
	OFFSET(keys_usable, PyDictKeysObject, dk_usable);
#endif
#if SINCE(13)
	static_assert(offsetof(PyDictValues, capacity) == 0, "");
	OFFSET(values_embedded, PyDictValues, embedded);
#endif
	OFFSET(weakref_callback, PyWeakReference, wr_callback);
	OFFSET(exception_args, PyBaseExceptionObject, args);
	OFFSET(exception_traceback, PyBaseExceptionObject, traceback);
	OFFSET(exception_context, PyBaseExceptionObject, context);
	OFFSET(exception_cause, PyBaseExceptionObject, cause);
	OFFSET(traceback_next, PyTracebackObject, tb_next);
	OFFSET(module_def_size, PyModuleDef, m_size);
#if SINCE(11)
	static_assert(offsetof(PyModuleObject, md_dict) == sizeof(PyObject), "");
	OFFSET(module_state, PyModuleObject, md_state);
#else
	VALUE(module_state, sizeof(PyObject) + 16); /* moduleobject.c keeps the struct to itself. */
#endif
#if SINCE(15)
	OFFSET(module_state_size, PyModuleObject, md_state_size);
#else
	VALUE(module_def, sizeof(PyObject) + 8);
#endif
}

static void functions(void)
{
	OFFSET(function_code, PyFunctionObject, func_code);
	OFFSET(function_defaults, PyFunctionObject, func_defaults);
	OFFSET(function_keyword_defaults, PyFunctionObject, func_kwdefaults);
	OFFSET(function_closure, PyFunctionObject, func_closure);
	OFFSET(code_stack_size, PyCodeObject, co_stacksize);
	OFFSET(generator_name, PyGenObject, gi_qualname);
#if SINCE(11)
	OFFSET(generator_frame, PyGenObject, gi_iframe);
	OFFSET(generator_state, PyGenObject, gi_frame_state);
	VALUE(generator_cleared, FRAME_CLEARED);
	OFFSET(frame_object_data, PyFrameObject, f_frame);
	OFFSET(frame_object_own_data, PyFrameObject, _f_frame_data);
	OFFSET(frame_globals, _PyInterpreterFrame, f_globals);
	OFFSET(frame_locals_dict, _PyInterpreterFrame, f_locals);
#else
	OFFSET(frame_globals, PyFrameObject, f_globals);
	OFFSET(frame_locals_dict, PyFrameObject, f_locals);
#endif
#if SINCE(14)
	OFFSET(frame_stack_pointer, _PyInterpreterFrame, stackpointer);
#elif SINCE(11)
	OFFSET(frame_slots_used, _PyInterpreterFrame, stacktop);
#elif SINCE(10)
	OFFSET(frame_stack_depth, PyFrameObject, f_stackdepth);
#else
	OFFSET(frame_stack_pointer, PyFrameObject, f_stacktop);
#endif
}

static void allocators(void)
{
#ifdef Py_GIL_DISABLED
	VALUE(segment_alignment, MI_SEGMENT_ALIGN);
	VALUE(slice_bytes, MI_SEGMENT_SLICE_SIZE);
	OFFSET(segment_size, mi_segment_t, segment_size);
	OFFSET(segment_slice_count, mi_segment_t, segment_slices);
	OFFSET(segment_slice_entries, mi_segment_t, slice_entries);
	OFFSET(segment_slices, mi_segment_t, slices);
	VALUE(slice_size, sizeof(mi_slice_t));
	OFFSET(slice_used, mi_slice_t, used);
	OFFSET(slice_block_size, mi_slice_t, xblock_size);
	static_assert(offsetof(mi_slice_t, slice_count) == 0, "");
	static_assert(sizeof(((mi_slice_t *)0)->used) == 4, "");
#elif SINCE(12)
	VALUE(pool_size, POOL_SIZE);
	static_assert(offsetof(struct pool_header, szidx) == 36 && POOL_OVERHEAD == 48, "");
#else
	VALUE(pool_size, SINCE(10) ? 16384 : 4096); /* obmalloc.c keeps it to itself. */
#endif
}

int main(void)
{
	objects();
	functions();
	allocators();
	return 0;
}
