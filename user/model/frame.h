/* One line of a stack. */
#pragma once

#include "base/util.h"

enum frame_kind {
	FRAME_PYTHON,
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_MARKER, /* no code: "[truncated]", "[gc]", "[task NAME]", "[wait REASON]" and so on */
};

enum frame_flags {
	FRAME_JIT = 1 << 0,	/* ran as compiled code */
	FRAME_INLINED = 1 << 1, /* inlined into its caller by a JIT */
};

/*
 * Where a consumer notes what it made of an object, so that it need not look at the contents
 * each time it is handed the same one. Whoever changes the object zeroes its memo.
 */
struct memo {
	uint32_t owner, id;
};

/* Its strings are printable (see text_printable), and all but `name` may be NULL. */
struct frame {
	const char *name;	/* qualified where the runtime knows how; a marker's has brackets */
	const char *short_name; /* Python: co_name, where `name` is co_qualname */
	const char *file;	/* as shown: relative to the import root, or a library's name */
	const char *path;	/* whole, as the target knows it */
	const char *build_id;	/* native, in hexadecimal */
	uint64_t offset;	/* native without a symbol: the offset in the file */
	uint32_t line;		/* 0 where none is known */
	uint32_t first_line;	/* of the function */
	uint8_t kind;		/* enum frame_kind */
	uint8_t flags;		/* enum frame_flags */
	struct memo memo;
};

/* Shared markers: frames are missing here; this frame could not be named. */
extern struct frame frame_truncated, frame_unknown;

/* Shared marker: a JIT is tracing or compiling, or giving frames back to the interpreter. */
extern struct frame frame_compiler;

/* "python", "native", "kernel" or "marker". */
const char *frame_kind_name(enum frame_kind kind);

/* Whether a Python frame's file is in the standard library or an installed package. */
bool frame_in_library(const struct frame *frame);

/* A copy that holds its strings in the same allocation, for free(). */
struct frame *frame_copy(const struct frame *frame);
