/* The field numbers of pprof's profile.proto, and what pybpf's own files add to it. */
#pragma once

enum {
	PPROF_SAMPLE_TYPE = 1,
	PPROF_SAMPLE = 2,
	PPROF_MAPPING = 3,
	PPROF_LOCATION = 4,
	PPROF_FUNCTION = 5,
	PPROF_STRING = 6,
	PPROF_TIME = 9,
	PPROF_DURATION = 10,
	PPROF_PERIOD_TYPE = 11,
	PPROF_PERIOD = 12,
	PPROF_COMMENT = 13,
	PPROF_DEFAULT_TYPE = 14,
};

enum {
	PPROF_TYPE_NAME = 1,
	PPROF_TYPE_UNIT
};
enum {
	PPROF_SAMPLE_LOCATION = 1,
	PPROF_SAMPLE_VALUE,
	PPROF_SAMPLE_LABEL
};
enum {
	PPROF_LABEL_KEY = 1,
	PPROF_LABEL_TEXT,
	PPROF_LABEL_NUMBER,
	PPROF_LABEL_UNIT
};
enum {
	PPROF_LINE_FUNCTION = 1,
	PPROF_LINE_NUMBER
};

enum {
	PPROF_MAPPING_ID = 1,
	PPROF_MAPPING_START,
	PPROF_MAPPING_LIMIT,
	PPROF_MAPPING_OFFSET,
	PPROF_MAPPING_FILE,
	PPROF_MAPPING_BUILD_ID,
	PPROF_MAPPING_HAS_FUNCTIONS,
	PPROF_MAPPING_HAS_FILES,
	PPROF_MAPPING_HAS_LINES,
};

enum {
	PPROF_LOCATION_ID = 1,
	PPROF_LOCATION_MAPPING,
	PPROF_LOCATION_ADDRESS,
	PPROF_LOCATION_LINE,
};

enum {
	PPROF_FUNCTION_ID = 1,
	PPROF_FUNCTION_NAME,
	PPROF_FUNCTION_SYSTEM_NAME,
	PPROF_FUNCTION_FILE,
	PPROF_FUNCTION_FIRST_LINE,
};

/*
 * pprof has no kinds of frame, so the name of a frame's mapping tells: one of these, or else a
 * native library's path, and then the suffix that folded stacks give to JIT code. A Python
 * function's file is its whole path, and its mapping's offset is how much of that is not shown.
 */
#define PPROF_PYTHON "[python]"
#define PPROF_NATIVE "[native]"
#define PPROF_KERNEL "[kernel.kallsyms]"
#define PPROF_MARKER "[marker]"

/*
 * The timeline is in labels, so that other tools add up the same totals. A sample has one time
 * for each tick, since the epoch, and as many counts unless all are 1. An event is a
 * sample of value 0 with a kind, one time, a duration and its attributes. The stack of each other
 * thread that it involves is the next such sample, with the same time and that thread's id.
 */
#define PPROF_KEY_TIME "pybpf.time"
#define PPROF_KEY_COUNT "pybpf.count"
#define PPROF_KEY_EVENT "pybpf.event"
#define PPROF_KEY_DURATION "pybpf.duration"
#define PPROF_KEY_ATTRIBUTE "pybpf.event." /* and its own key */
#define PPROF_KEY_THREAD "pybpf.thread"

/* Comments. `go tool pprof` shows those that do not start with #. */
#define PPROF_SIGNATURE "#pybpf 1"
#define PPROF_TITLE "Target: "
#define PPROF_TALLY "Tally: "
