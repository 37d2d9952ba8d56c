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

/* Whose code a Python frame is, where that was settled as it was made. See library.h. */
enum frame_origin {
	ORIGIN_UNSETTLED,
	ORIGIN_LIBRARY,
	ORIGIN_APPLICATION,
};

/* What a FRAME_MARKER stands for, where anything depends on that. */
enum marker {
	MARKER_OTHER,
	MARKER_WAIT,
	MARKER_TASK,
	MARKER_COLLECTOR,
	MARKER_COMPILER,
	MARKER_REQUEST,
	MARKER_NATIVE_THREAD,
	MARKER_PROCESS,
	MARKER_THREAD,
	MARKER_INTERPRETER,
};

/*
 * A number that no other object has had, or 0 until a consumer gives it one. By it any number of
 * consumers know the object again without reading it. Whoever changes the object zeroes it.
 */
typedef uint64_t serial_t;

/* Its strings are printable (see text_printable), and all but `name` may be NULL. */
struct frame {
	const char *name;	/* qualified where the runtime knows how; a marker's has brackets */
	const char *short_name; /* Python: co_name, where `name` is co_qualname */
	const char *file;	/* as shown: relative to the import root, or a library's name */
	const char *path;	/* whole, as the target knows it */
	const char *build_id;	/* native, in hexadecimal */
	const char *subject;	/* a marker's: its task's name, its wait's reason, and so on */
	uint64_t offset;	/* native without a symbol: the offset in the file */
	uint32_t line;		/* 0 where none is known */
	uint32_t first_line;	/* of the function */
	uint8_t kind;		/* enum frame_kind */
	uint8_t flags;		/* enum frame_flags */
	uint8_t marker;		/* enum marker */
	uint8_t origin;		/* enum frame_origin */
	serial_t serial;
};

/* Shared markers: frames are missing here; this frame could not be named. */
extern struct frame frame_truncated, frame_unknown;

/* Shared marker: a JIT is tracing or compiling, or giving frames back to the interpreter. */
extern struct frame frame_compiler;

/* Shared marker: the collector is at work for the next frame. */
extern struct frame frame_collector;

/* "wait", "task", "gc" and so on; "" for MARKER_OTHER. */
const char *marker_name(enum marker marker);

/* The marker "[NAME SUBJECT]", for free(). */
struct frame *marker_new(enum marker marker, const char *subject);

/*
 * Files keep only a marker's name, so their readers call this to restore `marker` and `subject`.
 * Returns the subject or NULL, for free() once the frame has been copied.
 */
char *frame_restore_marker(struct frame *frame);

/* "python", "native", "kernel" or "marker". */
const char *frame_kind_name(enum frame_kind kind);

/* Its name for a screen, for free(): a native one has "<...>" for its template arguments. */
char *frame_brief_name(const struct frame *frame);

/* A copy that holds its strings in the same allocation, for free(). */
struct frame *frame_copy(const struct frame *frame);

/* By all that a profile keeps of them. */
bool frame_equal(const struct frame *one, const struct frame *other);
uint64_t frame_hash(const struct frame *frame);
