/* The rows of struct cpython_layout: what the walker needs. */
#include "probe.h"

#include <opcode.h>

static void threads(void)
{
	OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head);
#if !SINCE(9)
	OFFSET(runtime_finalizing, _PyRuntimeState, finalizing);
#elif !SINCE(13)
	OFFSET(runtime_finalizing, _PyRuntimeState, _finalizing);
#endif
	OFFSET(interpreter_next, PyInterpreterState, next);
	OFFSET(interpreter_id, PyInterpreterState, id);
	OFFSET(thread_next, PyThreadState, next);
	OFFSET(thread_interpreter, PyThreadState, interp);
	OFFSET(thread_id, PyThreadState, thread_id);
#if SINCE(11)
	OFFSET(interpreter_threads, PyInterpreterState, threads.head);
	OFFSET(thread_chunk, PyThreadState, datastack_chunk);
	static_assert(offsetof(PyThreadState, datastack_top) ==
			      offsetof(PyThreadState, datastack_chunk) + 8,
		      "");
	static_assert(offsetof(_PyStackChunk, previous) == 0 && offsetof(_PyStackChunk, data) == 24,
		      "");
#else
	OFFSET(interpreter_threads, PyInterpreterState, tstate_head);
#endif
#if SINCE(12)
	OFFSET(thread_status, PyThreadState, _status);
	VALUE(status_gilstate, 1 << BIT_OF(PyThreadState, _status, bound_gilstate));
#ifndef Py_GIL_DISABLED
	VALUE(status_active, 1 << BIT_OF(PyThreadState, _status, active));
#endif
#else
	OFFSET(runtime_current, _PyRuntimeState, gilstate.tstate_current);
#endif
#if SINCE(13)
	OFFSET(thread_frame, PyThreadState, current_frame);
#elif SINCE(11)
	OFFSET(thread_cframe, PyThreadState, cframe);
	OFFSET(cframe_frame, _PyCFrame, current_frame);
	OFFSET(cframe_previous, _PyCFrame, previous);
#else
	OFFSET(thread_frame, PyThreadState, frame);
#endif
#if SINCE(14)
	OFFSET(interpreter_code_generation, PyInterpreterState, _code_object_generation);
#elif SINCE(13)
	OFFSET(interpreter_code_generation, PyInterpreterState, func_state.next_version);
	VALUE(expected_interpreter_size, sizeof(PyInterpreterState));
	VALUE(interpreter_size, sizeof(PyInterpreterState));
	EXPORTED(interpreter_size, interpreter_state.size);
#endif
#if SINCE(14)
	OFFSET(thread_executor, PyThreadState, current_executor);
	OFFSET(frame_executor, _PyInterpreterFrame, localsplus);
#endif
#if SINCE(15)
	OFFSET(thread_base_frame, PyThreadState, base_frame);
#endif
}

static void frames(void)
{
#if SINCE(11)
	OFFSET(frame_previous, _PyInterpreterFrame, previous);
	OFFSET(frame_owner, _PyInterpreterFrame, owner);
	VALUE(owner_entry, FRAME_OWNED_BY_FRAME_OBJECT + 1);
	static_assert(FRAME_OWNED_BY_THREAD == 0, "");
#else
	OFFSET(frame_previous, PyFrameObject, f_back);
	OFFSET(frame_code, PyFrameObject, f_code);
	OFFSET(frame_instruction, PyFrameObject, f_lasti);
	VALUE(frame_index_unit, SINCE(10) ? 2 : 1);
	VALUE(owner_entry, 1);
#endif
#if SINCE(13)
	OFFSET(frame_code, _PyInterpreterFrame, f_executable);
	OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif SINCE(11)
	OFFSET(frame_code, _PyInterpreterFrame, f_code);
	OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if PY_MINOR_VERSION == 11
	OFFSET(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
	OFFSET(frame_tlbc_index, _PyInterpreterFrame, tlbc_index);
	OFFSET(code_tlbc, PyCodeObject, co_tlbc);
	static_assert(offsetof(_PyCodeArray, entries) == 8, "");
#endif
}

/* Frames that no eval loop is running: see bpf/walk/cpython_frame.h. */
static void odd_frames(void)
{
	OFFSET(object_type, PyObject, ob_type);
	OFFSET(type_name, PyTypeObject, tp_name);
	OFFSET(frame_object_line, PyFrameObject, f_lineno);
#if SINCE(11)
	OFFSET(frame_object, _PyInterpreterFrame, frame_obj);
#endif
#if PY_MINOR_VERSION == 10
	OFFSET(frame_trace, PyFrameObject, f_trace);
	static_assert(offsetof(PyFrameObject, f_stackdepth) == offsetof(PyFrameObject, f_trace) + 8 &&
			      offsetof(PyFrameObject, f_gen) == offsetof(PyFrameObject, f_trace) + 16,
		      "");
#elif PY_MINOR_VERSION == 11
	VALUE(yield_unit, YIELD_VALUE);
	VALUE(yield_unit_traced, YIELD_VALUE);
#elif PY_MINOR_VERSION == 12
	VALUE(yield_unit, YIELD_VALUE);
	VALUE(yield_unit_traced, INSTRUMENTED_YIELD_VALUE);
#elif SINCE(13)
	/* An argument of 1 marks an `await` or a `yield from`. */
	VALUE(yield_unit, YIELD_VALUE | 1 << 8);
	VALUE(yield_unit_traced, INSTRUMENTED_YIELD_VALUE | 1 << 8);
	VALUE(yield_before, 2);
#endif
}

static void code(void)
{
	OFFSET(code_name, PyCodeObject, co_name);
	OFFSET(code_file, PyCodeObject, co_filename);
	OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if SINCE(10)
	OFFSET(code_lines, PyCodeObject, co_linetable);
#else
	OFFSET(code_lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(11)
	OFFSET(code_qualname, PyCodeObject, co_qualname);
	OFFSET(code_bytecode, PyCodeObject, co_code_adaptive);
#endif
#if SINCE(12)
	OFFSET(code_version, PyCodeObject, co_version);
	OFFSET(code_frame_words, PyCodeObject, co_framesize);
#endif
	OFFSET(str_length, PyASCIIObject, length);
	OFFSET(str_state, PyASCIIObject, state);
	VALUE(str_kind_shift, BIT_OF(PyASCIIObject, state, kind));
	VALUE(str_ascii_data, sizeof(PyASCIIObject));
	VALUE(str_compact_data, sizeof(PyCompactUnicodeObject));
	static_assert(offsetof(PyASCIIObject, hash) == offsetof(PyASCIIObject, length) + 8, "");
	OFFSET(bytes_size, PyVarObject, ob_size);
	OFFSET(bytes_data, PyBytesObject, ob_sval);
}

static void exported(void)
{
#if SINCE(13)
	EXPORTED(runtime_interpreters, runtime_state.interpreters_head);
	EXPORTED(interpreter_next, interpreter_state.next);
	EXPORTED(interpreter_id, interpreter_state.id);
	EXPORTED(interpreter_threads, interpreter_state.threads_head);
	EXPORTED(thread_next, thread_state.next);
	EXPORTED(thread_interpreter, thread_state.interp);
	EXPORTED(thread_id, thread_state.thread_id);
	EXPORTED(thread_status, thread_state.status);
	EXPORTED(thread_frame, thread_state.current_frame);
	EXPORTED(thread_chunk, thread_state.datastack_chunk);
	EXPORTED(frame_previous, interpreter_frame.previous);
	EXPORTED(frame_code, interpreter_frame.executable);
	EXPORTED(frame_instruction, interpreter_frame.instr_ptr);
	EXPORTED(frame_owner, interpreter_frame.owner);
	EXPORTED(code_name, code_object.name);
	EXPORTED(code_qualname, code_object.qualname);
	EXPORTED(code_file, code_object.filename);
	EXPORTED(code_lines, code_object.linetable);
	EXPORTED(code_first_line, code_object.firstlineno);
	EXPORTED(code_bytecode, code_object.co_code_adaptive);
	EXPORTED(object_type, pyobject.ob_type);
	EXPORTED(type_name, type_object.tp_name);
	EXPORTED(str_length, unicode_object.length);
	EXPORTED(str_state, unicode_object.state);
	EXPORTED(str_ascii_data, unicode_object.asciiobject_size);
	EXPORTED(bytes_size, bytes_object.ob_size);
	EXPORTED(bytes_data, bytes_object.ob_sval);
#endif
#if SINCE(14)
	EXPORTED(interpreter_code_generation, interpreter_state.code_object_generation);
	EXPORTED(frame_tlbc_index, interpreter_frame.tlbc_index);
	EXPORTED(code_tlbc, code_object.co_tlbc);
#endif
#if SINCE(15)
	EXPORTED(thread_base_frame, thread_state.base_frame);
	EXPORTED(str_compact_data, unicode_object.compactunicodeobject_size);
#endif
}

int main(void)
{
	threads();
	frames();
	odd_frames();
	code();
	exported();
	return 0;
}
