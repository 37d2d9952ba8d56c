#include "runtime/runtime.h"

#include <string.h>

#include "binary/prologue.h"
#include "runtime/cpython/cpython.h"
#include "runtime/pypy/pypy.h"

static const struct runtime_ops *const runtimes[] = { &cpython_ops, &pypy_ops };

bool runtime_recognise(const struct elf_file *file, struct interpreter *interpreter)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		memset(interpreter, 0, sizeof(*interpreter));
		interpreter->ops = runtimes[i];
		if (!runtimes[i]->recognise(file, interpreter))
			continue;
		if (elf_keeps_frame_pointers(file))
			interpreter->traits |= TRAIT_FRAME_POINTERS;
		return true;
	}
	return false;
}
