/* Finds variables and functions of PyPy that have no symbol, by the x86-64 code that uses them. */
#pragma once

#include "runtime/pypy/scan.h"

/* Link-time addresses; 0 or empty for what was not found. */
struct pypy_statics {
	uint64_t codemap, gil;
	struct section compiler, collector, eval; /* their machine code */
};

void pypy_statics_find(const struct elf_file *file, struct pypy_statics *statics);
