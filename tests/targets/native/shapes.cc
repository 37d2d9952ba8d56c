// A C++ extension: namespaces, templates, the standard library, and a call back into Python.
#include <Python.h>

#include <algorithm>
#include <vector>

namespace geometry
{
template <typename T> struct Mesh {
	std::vector<T> points;

	__attribute__((noinline)) void relax(PyObject *callback)
	{
		for (unsigned int at = 0; at < 20000; at++)
			points.push_back(at * 2654435761U);
		std::sort(points.begin(), points.end());
		Py_XDECREF(PyObject_CallNoArgs(callback));
		points.clear();
	}
};
} // namespace geometry

static PyObject *relax(PyObject *, PyObject *callback)
{
	geometry::Mesh<double>().relax(callback);
	Py_RETURN_NONE;
}

static PyMethodDef methods[] = { { "relax", relax, METH_O, nullptr }, {} };
static PyModuleDef module = { PyModuleDef_HEAD_INIT, "shapes", nullptr, -1, methods };

PyMODINIT_FUNC PyInit_shapes()
{
	return PyModule_Create(&module);
}
