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

bool runtime_find_eval(const struct image *image, struct address_range parts[EVAL_PARTS])
{
	memset(parts, 0, EVAL_PARTS * sizeof(*parts));
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (runtimes[i]->find_eval(image, parts))
			return true;
	return false;
}
