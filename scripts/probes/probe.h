/*
 * A probe is compiled against one CPython's headers and prints that version's row of a table.
 * scripts/derive_rows.py runs them all; docs/adding-a-python.md says when.
 */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <stddef.h>
#include <stdio.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#include <frameobject.h>
#include <internal/pycore_pystate.h>
#if SINCE(9)
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if SINCE(11)
#include <internal/pycore_frame.h>
#endif
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#endif

#define VALUE(field, value) printf("fixed %s %zu\n", #field, (size_t)(value))
#define OFFSET(field, type, member) VALUE(field, offsetof(type, member))

/* The field is to be taken from this member of the binary's own _Py_DebugOffsets. */
#define EXPORTED(field, member)                                                                    \
	printf("exported %s %zu\n", #field, offsetof(_Py_DebugOffsets, member))

/* The number of the lowest bit that setting a bit-field to 1 turns on, counted from `base`. */
#define BIT_OF(type, base, member)                                                                 \
	({                                                                                         \
		type object_;                                                                      \
		unsigned int bits_;                                                                \
		memset(&object_, 0, sizeof(object_));                                              \
		object_.base.member = 1;                                                           \
		memcpy(&bits_, &object_.base, sizeof(bits_));                                      \
		__builtin_ctz(bits_);                                                              \
	})
