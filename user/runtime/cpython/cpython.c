#include "runtime/cpython/cpython.h"

#include "runtime/cpython/asyncio.h"
#include "runtime/cpython/code.h"
#include "runtime/cpython/eval.h"
#include "runtime/cpython/gc.h"
#include "runtime/cpython/jit.h"
#include "runtime/cpython/locals.h"
#include "runtime/cpython/locks.h"
#include "runtime/cpython/recognise.h"
#include "runtime/cpython/requests.h"
#include "runtime/cpython/startup.h"
#include "runtime/cpython/tasks.h"
#include "runtime/cpython/threads.h"

const struct runtime_ops cpython_ops = {
	.name = "CPython",
	.trampoline_prefix = "py::",
	.recognise = cpython_recognise,
	.find_eval = cpython_find_eval,
	.check = cpython_check,
	.decode = cpython_code_decode,
	.code_fate = cpython_code_fate,
	.thread_name = cpython_thread_name,
	.threads = cpython_list_threads,
	.locals = cpython_locals,
	.import_roots = cpython_import_roots,
	.main_name = cpython_main_name,
	.variable = cpython_variable,
	.task_layout = asyncio_task_layout,
	.tasks = cpython_tasks,
	.requests = &cpython_request_ops,
	.jit = cpython_jit_report,
	.gil_at = cpython_gil_at,
	.locks = cpython_locks,
	.gc_flags = cpython_gc_flags,
	.gc_stats = cpython_gc_stats,
};
