#include "runtime/cpython/cpython.h"

#include "runtime/cpython/code.h"
#include "runtime/cpython/recognise.h"

const struct runtime_ops cpython_ops = {
	.name = "CPython",
	.recognise = cpython_recognise,
	.check = cpython_check,
	.decode = cpython_code_decode,
};
