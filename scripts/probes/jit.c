/* The rows of struct jit_layout: whether the JIT is on, and where its machine code lies. */
#define _Py_TIER2 1
#include "probe.h"

#if SINCE(14)
#include "pycore_optimizer.h"
#endif

int main(void)
{
#if SINCE(14)
	VALUE(expected_size, sizeof(PyInterpreterState));
	EXPORTED(interpreter_size, interpreter_state.size);
	OFFSET(interpreter_jit, PyInterpreterState, jit);
	OFFSET(executor_code, _PyExecutorObject, jit_code);
	OFFSET(executor_size, _PyExecutorObject, jit_size);
#endif
#if SINCE(15)
	OFFSET(interpreter_array, PyInterpreterState, executor_ptrs);
	OFFSET(interpreter_count, PyInterpreterState, executor_count);
	OFFSET(interpreter_cold, PyInterpreterState, cold_executor);
	OFFSET(interpreter_cold_dynamic, PyInterpreterState, cold_dynamic_executor);
#elif SINCE(14)
	OFFSET(interpreter_list, PyInterpreterState, executor_list_head);
	OFFSET(executor_next, _PyExecutorObject, vm_data.links.next);
#endif
	return 0;
}
