#include "heap/layout.h"

#include "runtime/cpython/build.h"

static const CPYTHON_ROW(struct heap_layout) rows[] = {
#include "runtime/cpython/rows/heap.inc"
};

struct heap_layout heap_layout_of(const struct interpreter *interpreter)
{
	struct heap_layout layout;

	cpython_table_read(cpython_build(interpreter), rows, &layout);
	return layout;
}
