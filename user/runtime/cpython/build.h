/* One build of CPython, and the tables that say where things are in it. */
#pragma once

#include "runtime/runtime.h"

#define CPYTHON_OLDEST 8
#define CPYTHON_EXPORTS_SINCE 13 /* _Py_DebugOffsets */

struct cpython_release {
	uint32_t minor, free_threaded;
};

/* The start of _Py_DebugOffsets, which has been the same since there was one. */
struct cpython_exports {
	char cookie[8];
	uint64_t version, free_threaded;
	uint64_t offsets[125];
};

/* What interpreter.notes holds. */
struct cpython_build {
	struct cpython_release release;
	uint32_t version; /* PY_VERSION_HEX */
	uint32_t jit;	  /* whether it has TRAIT_JIT */
	uint32_t musl;
	struct cpython_exports exports;
};

static inline const struct cpython_build *cpython_build(const struct interpreter *interpreter)
{
	return (const struct cpython_build *)interpreter->notes;
}

/*
 * A table has a row per release, for a struct of uint32_t. `fixed` is what the headers say. Where
 * `exported` is not 0, the build's own value stands at that offset in its _Py_DebugOffsets.
 * scripts/derive_rows.py writes the rows:
 *
 *	static const CPYTHON_ROW(struct cpython_layout) rows[] = {
 *	#include "runtime/cpython/rows/layout.inc"
 *	};
 */
#define CPYTHON_ROW(type)                                                                          \
	struct {                                                                                   \
		struct cpython_release release;                                                    \
		uint32_t since; /* the first patch release that it holds for */                    \
		type fixed, exported;                                                              \
	}

/*
 * A value in a row that the sizes of libc's types make differ. On arm64, glibc's mutex is larger
 * than on x86-64, and musl's is not. So the difference is kept apart, until the build's libc is
 * known.
 */
#define GLIBC_EXTRA_SHIFT 24
#if defined(__aarch64__)
#define BY_ARCH(x86, arm64) ((x86) | ((arm64) - (x86)) << GLIBC_EXTRA_SHIFT)
#else
#define BY_ARCH(x86, arm64) x86
#endif

/* The number that a fixed value stands for. Flags, which may use the top bits, are powers of 2. */
static inline uint32_t cpython_fixed_value(const struct cpython_build *build, uint32_t value)
{
	uint32_t base = value % (1 << GLIBC_EXTRA_SHIFT);

	return !base ? value : base + (build->musl ? 0 : value >> GLIBC_EXTRA_SHIFT);
}

/* Fills in `*to` from the build's row, or an older one if it has none. Returns that row's minor. */
#define cpython_table_read(build, rows, to)                                                        \
	cpython_rows_read(build, rows, ARRAY_SIZE(rows), to, sizeof(*(to)) / sizeof(uint32_t))

uint32_t cpython_rows_read(const struct cpython_build *build, const void *rows, size_t count,
			   void *to, size_t fields);

/* Derives the walker's layout, or says why the build's offsets cannot be believed. */
const char *cpython_layout_derive(const struct cpython_build *build, struct cpython_layout *layout,
				  bool *untested);
