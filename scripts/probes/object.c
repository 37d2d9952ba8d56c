/* The rows of struct cpython_object_layout: what it takes to read values and locals. */
#include "probe.h"

#include <structmember.h>
#if SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#else
#include <longintrepr.h>
#endif

static void interpreters(void)
{
	VALUE(main_thread_after_head, offsetof(_PyRuntimeState, main_thread) -
					      offsetof(_PyRuntimeState, interpreters.head));
	OFFSET(interpreter_sys, PyInterpreterState, sysdict);
#if SINCE(12)
	OFFSET(interpreter_modules, PyInterpreterState, imports.modules);
#else
	OFFSET(interpreter_modules, PyInterpreterState, modules);
#endif
}

static void types(void)
{
	OFFSET(object_type, PyObject, ob_type);
	VALUE(object_body, sizeof(PyObject));
	OFFSET(type_name, PyTypeObject, tp_name);
	OFFSET(type_size, PyTypeObject, tp_basicsize);
	OFFSET(type_flags, PyTypeObject, tp_flags);
	OFFSET(type_members, PyTypeObject, tp_members);
	OFFSET(type_base, PyTypeObject, tp_base);
	OFFSET(type_dict_offset, PyTypeObject, tp_dictoffset);
	OFFSET(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
	static_assert(sizeof(PyMemberDef) == 40 && T_OBJECT == 6 && T_OBJECT_EX == 16, "");
#if SINCE(13)
	VALUE(managed_dict_before, -MANAGED_DICT_OFFSET);
	VALUE(flag_inline_values, Py_TPFLAGS_INLINE_VALUES);
	OFFSET(values_valid, PyDictValues, valid);
#elif SINCE(11)
	VALUE(managed_dict_before, 24);
	VALUE(managed_values_before, SINCE(12) ? 0 : 32);
#endif
#if SINCE(11)
	VALUE(flag_managed_dict, Py_TPFLAGS_MANAGED_DICT);
#endif
}

static void values(void)
{
	static_assert(offsetof(PyVarObject, ob_size) == sizeof(PyObject), "");
	static_assert(offsetof(PyFloatObject, ob_fval) == sizeof(PyObject), "");
	static_assert(offsetof(PyCellObject, ob_ref) == sizeof(PyObject), "");
	static_assert(offsetof(PyDictObject, ma_used) == sizeof(PyObject), "");
	static_assert(PyLong_SHIFT == 30, "");
	VALUE(int_is_tagged, SINCE(12));
	OFFSET(tuple_items, PyTupleObject, ob_item);
	OFFSET(list_items, PyListObject, ob_item);
	OFFSET(set_used, PySetObject, used);
	OFFSET(set_mask, PySetObject, mask);
	OFFSET(set_table, PySetObject, table);
	OFFSET(dict_keys, PyDictObject, ma_keys);
	OFFSET(dict_values, PyDictObject, ma_values);
#if SINCE(11)
	OFFSET(keys_log2_size, PyDictKeysObject, dk_log2_size);
	OFFSET(keys_kind, PyDictKeysObject, dk_kind);
	OFFSET(keys_count, PyDictKeysObject, dk_nentries);
	OFFSET(keys_indices, PyDictKeysObject, dk_indices);
	OFFSET(values_items, PyDictValues, values);
#else
	/* Objects/dict-common.h is not installed. */
	VALUE(keys_size, 8);
	VALUE(keys_count, 32);
	VALUE(keys_indices, 40);
#endif
}

static void locals(void)
{
	OFFSET(code_flags, PyCodeObject, co_flags);
	OFFSET(code_arguments, PyCodeObject, co_argcount);
	OFFSET(code_keyword_arguments, PyCodeObject, co_kwonlyargcount);
#if SINCE(11)
	OFFSET(frame_locals, _PyInterpreterFrame, localsplus);
	OFFSET(code_local_names, PyCodeObject, co_localsplusnames);
	OFFSET(code_local_kinds, PyCodeObject, co_localspluskinds);
	static_assert(CO_FAST_CELL == 0x40 && CO_FAST_FREE == 0x80, "");
#else
	OFFSET(frame_locals, PyFrameObject, f_localsplus);
	OFFSET(code_local_names, PyCodeObject, co_varnames);
	OFFSET(code_cell_names, PyCodeObject, co_cellvars);
	OFFSET(code_free_names, PyCodeObject, co_freevars);
#endif
}

static void exported(void)
{
#if SINCE(13)
	EXPORTED(interpreter_sys, interpreter_state.sysdict);
	EXPORTED(interpreter_modules, interpreter_state.imports_modules);
	EXPORTED(object_type, pyobject.ob_type);
	EXPORTED(object_body, pyobject.size);
	EXPORTED(type_name, type_object.tp_name);
	EXPORTED(type_flags, type_object.tp_flags);
	EXPORTED(tuple_items, tuple_object.ob_item);
	EXPORTED(list_items, list_object.ob_item);
	EXPORTED(dict_keys, dict_object.ma_keys);
	EXPORTED(dict_values, dict_object.ma_values);
	EXPORTED(frame_locals, interpreter_frame.localsplus);
	EXPORTED(code_arguments, code_object.argcount);
	EXPORTED(code_local_names, code_object.localsplusnames);
	EXPORTED(code_local_kinds, code_object.localspluskinds);
#endif
#if SINCE(15)
	EXPORTED(type_size, type_object.tp_basicsize);
	EXPORTED(type_dict_offset, type_object.tp_dictoffset);
	EXPORTED(type_shared_keys, heap_type_object.ht_cached_keys);
#endif
}

int main(void)
{
	interpreters();
	types();
	values();
	locals();
	exported();
	return 0;
}
