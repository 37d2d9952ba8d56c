/* The rows of struct cpython_call_layout: what it takes to find a function and follow its calls. */
#include "probe.h"

#include <internal/pycore_context.h>
#include <internal/pycore_hamt.h>

int main(void)
{
	OFFSET(type_dict, PyTypeObject, tp_dict);
	OFFSET(type_mro, PyTypeObject, tp_mro);
	OFFSET(function_code, PyFunctionObject, func_code);
	OFFSET(function_closure, PyFunctionObject, func_closure);
	OFFSET(code_constants, PyCodeObject, co_consts);
#if SINCE(11)
	OFFSET(code_first_resume, PyCodeObject, _co_firsttraceable);
#else
	OFFSET(code_instructions, PyCodeObject, co_code);
#endif
	OFFSET(thread_context, PyThreadState, context);
	OFFSET(context_variables, PyContext, ctx_vars);
	OFFSET(variable_hash, PyContextVar, var_hash);
	static_assert(offsetof(PyHamtObject, h_root) == sizeof(PyObject), "");
	static_assert(offsetof(PyMethodObject, im_func) == sizeof(PyObject), "");
	static_assert(offsetof(PyMethodObject, im_self) == sizeof(PyObject) + 8, "");
#if SINCE(12)
	static_assert(offsetof(PyHamtNode_Bitmap, b_bitmap) == sizeof(PyObject) + 8, "");
	static_assert(offsetof(PyHamtNode_Bitmap, b_array) == sizeof(PyObject) + 16, "");
#endif
	return 0;
}
