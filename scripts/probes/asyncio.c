/* The rows of struct asyncio_layout: what it takes to get from a task to its waiters. */
#include "probe.h"

#if SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#if SINCE(14)
#include <internal/pycore_genobject.h>
#include <internal/pycore_tstate.h>
#endif

/*
 * No header declares FutureObj or TaskObj, so these count words after the object's head, as
 * Modules/_asynciomodule.c has them. The walker checks the size against the type's own.
 */
#define WORDS(field, count) VALUE(task.field, sizeof(PyObject) + 8 * (count))

static void tasks(void)
{
	WORDS(future_callback, 1);
	WORDS(future_callbacks, 3);
#if SINCE(14)
	WORDS(future_awaited_by, 10);
	WORDS(future_state, 11);
	VALUE(task.future_awaited_by_set, sizeof(PyObject) + 8 * 11 + 5);
	WORDS(task_waiter, 13);
	WORDS(task_coroutine, 14);
	WORDS(task_name, 15);
	WORDS(task_node, 17);
#ifdef Py_GIL_DISABLED
	WORDS(task_size, 20);
#else
	WORDS(task_size, 19);
#endif
	OFFSET(task.thread_task, _PyThreadStateImpl, asyncio_running_task);
	OFFSET(task.thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
	OFFSET(task.interpreter_tasks, PyInterpreterState, asyncio_tasks_head);
#elif SINCE(13)
	WORDS(future_state, 10);
	WORDS(task_waiter, 12);
	WORDS(task_coroutine, 13);
	WORDS(task_name, 14);
	WORDS(task_size, 16);
#else
	WORDS(future_state, 9);
	WORDS(task_waiter, 14);
	WORDS(task_coroutine, 15);
	WORDS(task_name, 16);
	WORDS(task_size, 20);
#endif
}

#define FOLLOWS(type, first, second)                                                               \
	static_assert(offsetof(type, second) == offsetof(type, first) + 8, "")

static void objects(void)
{
	OFFSET(object_type, PyObject, ob_type);
	VALUE(object_body, sizeof(PyObject));
	OFFSET(type_name, PyTypeObject, tp_name);
	OFFSET(type_base, PyTypeObject, tp_base);
	OFFSET(tuple_items, PyTupleObject, ob_item);
	OFFSET(set_mask, PySetObject, mask);
	OFFSET(function_closure, PyFunctionObject, func_closure);
	OFFSET(function_qualname, PyFunctionObject, func_qualname);
	OFFSET(builtin_self, PyCFunctionObject, m_self);
	FOLLOWS(PyTypeObject, tp_name, tp_basicsize);
	FOLLOWS(PySetObject, mask, table);
	FOLLOWS(PyListObject, ob_base.ob_size, ob_item);
	FOLLOWS(PyMethodObject, im_func, im_self);
	static_assert(offsetof(PyMethodObject, im_func) == sizeof(PyObject), "");
#if SINCE(13)
	VALUE(values_inline, sizeof(PyObject) + offsetof(PyDictValues, values));
	VALUE(values_valid, sizeof(PyObject) + offsetof(PyDictValues, valid));
#else
	VALUE(values_before, SINCE(12) ? 0 : 4 * 8);
	VALUE(dict_before, 3 * 8);
	OFFSET(dict_values, PyDictObject, ma_values);
#endif
}

static void generators(void)
{
	OFFSET(generator_frame, PyCoroObject, cr_iframe);
	OFFSET(generator_state, PyCoroObject, cr_frame_state);
	VALUE(state_created, (uint8_t)FRAME_CREATED);
	VALUE(state_running, (uint8_t)FRAME_EXECUTING);
	OFFSET(frame_locals, _PyInterpreterFrame, localsplus);
	static_assert(FRAME_OWNED_BY_GENERATOR == 1, "");
#if SINCE(13)
	VALUE(state_awaiting, (uint8_t)FRAME_SUSPENDED_YIELD_FROM);
#else
	VALUE(state_awaiting, (uint8_t)FRAME_SUSPENDED);
#endif
#if SINCE(14)
	OFFSET(frame_stack_pointer, _PyInterpreterFrame, stackpointer);
#else
	OFFSET(frame_stack_depth, _PyInterpreterFrame, stacktop);
#endif
	/* From 3.15, SEND keeps an index on top of its receiver. */
	VALUE(awaited_below, SINCE(15) ? 16 : 8);
}

static void exported(void)
{
#if SINCE(13)
	EXPORTED(object_type, pyobject.ob_type);
	EXPORTED(type_name, type_object.tp_name);
	EXPORTED(frame_locals, interpreter_frame.localsplus);
#endif
#if SINCE(14)
	EXPORTED(tuple_items, tuple_object.ob_item);
	EXPORTED(set_mask, set_object.mask);
	EXPORTED(generator_frame, gen_object.gi_iframe);
	EXPORTED(generator_state, gen_object.gi_frame_state);
	EXPORTED(frame_stack_pointer, interpreter_frame.stackpointer);
#endif
}
#endif

int main(void)
{
#if SINCE(11)
	tasks();
	objects();
	generators();
	exported();
#endif
	return 0;
}
