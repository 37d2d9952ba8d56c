/*
 * Stands in for a CPython 3.10 on musl, which would take minutes to build: real musl threads, each
 * with a thread state and a frame laid out by CPython's headers. The two share a name.
 */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <pthread.h>

#undef Py_NewRef

_PyRuntimeState _PyRuntime;
PyTypeObject PyCode_Type;

const char *Py_GetVersion(void)
{
	return "3.10.0";
}

PyObject *Py_NewRef(PyObject *object)
{
	return object;
}

static const char *const names[] = { "one", "two", "three" };
static PyThreadState states[3];
static PyInterpreterState interpreter = { .tstate_head = states };

static PyObject *str(const char *text)
{
	PyASCIIObject *object = calloc(1, sizeof(*object) + strlen(text) + 1);

	*object = (PyASCIIObject){ .length = strlen(text),
				   .hash = -1,
				   .state = { .kind = 1, .compact = 1, .ascii = 1 } };
	strcpy((char *)(object + 1), text);
	return (PyObject *)object;
}

static void *run(void *number)
{
	PyThreadState *state = &states[(size_t)number];
	PyCodeObject code = { .co_name = str(names[(size_t)number]),
			      .co_filename = str("musl.py") };
	PyFrameObject frame = { .f_code = &code };

	state->interp = &interpreter;
	state->thread_id = (unsigned long)pthread_self();
	state->frame = &frame;
	pthread_setname_np(pthread_self(), names[(size_t)number]);
	for (;;)
		asm volatile("" ::: "memory");
}

int main(void)
{
	pthread_t thread;

	states[0].next = &states[1];
	states[1].next = &states[2];
	_PyRuntime.interpreters.head = &interpreter;
	pthread_create(&thread, NULL, run, (void *)1);
	pthread_create(&thread, NULL, run, (void *)2);
	puts("ready");
	fflush(stdout);
	run(0);
}
