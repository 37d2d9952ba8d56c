/* Every way in which a sample is lost or cut short has a name and a count. */
#pragma once

#include <linux/types.h>

/* LOSS(name, key for scripts, whether the whole sample is dropped, text that follows a number) */
#define LOSSES(LOSS)                                                                               \
	LOSS(NO_FRAMES, "no_python_frame", 1, "outside any Python frame")                          \
	LOSS(RING_FULL, "ring_full", 1, "lost to a full ring buffer")                              \
	LOSS(TORN, "torn", 1, "dropped in the middle of a call or return")                         \
	LOSS(UNREADABLE, "unreadable", 1, "dropped for unreadable memory")                         \
	LOSS(FRAME_CYCLE, "frame_cycle", 1, "dropped for a cyclic frame list")                     \
	LOSS(THREAD_LIST, "thread_list", 1, "dropped for a cyclic or endless thread list")         \
	LOSS(BUSY, "busy", 1, "dropped for interrupting another sample")                           \
	LOSS(REFUSED, "unsupported", 1, "in an unsupported Python")                                \
	LOSS(NO_PROCESS, "no_process", 1, "dropped for an unknown process")                        \
	LOSS(TOO_DEEP, "too_deep", 0, "cut short at the depth limit")                              \
	LOSS(CUT_UNREADABLE, "cut_unreadable", 0, "cut short by unreadable memory")                \
	LOSS(TASK_CHAIN, "task_chain", 0, "cut short in a cyclic or overlong chain of tasks")      \
	LOSS(TABLE_PENDING, "table_pending", 0, "cut short before an unwind table was ready")      \
	LOSS(NO_UNWIND, "no_unwind_rule", 0, "cut short in code that cannot be unwound")           \
	LOSS(GENERATED_CODE, "generated_code", 0, "cut short in generated code")                   \
	LOSS(BAD_FILE, "bad_elf", 0, "cut short by a malformed file or unwind table")              \
	LOSS(BAD_PERF_MAP, "bad_perf_map", 0, "cut short by a malformed perf map")                 \
	LOSS(BAD_STACK, "bad_native_stack", 0, "cut short by a corrupt native stack")              \
	LOSS(UNMERGED, "unmerged", 0, "cut short where Python and native frames did not pair")     \
	LOSS(UNNAMED, "unnamed", 0, "with a frame that could not be named")

enum loss {
	LOSS_NONE,
#define LOSS(name, key, dropped, text) LOSS_##name,
	LOSSES(LOSS)
#undef LOSS
	LOSS_COUNT
};

/* One for each CPU. */
struct counters {
	__u64 taken; /* samples of Python processes, whatever became of them */
	__u64 losses[LOSS_COUNT];
	__u64 births;	  /* threads and processes that the targets have started */
	__u64 sleeps;	  /* how often the sampled threads have blocked */
	__u64 privileged; /* their execs of set-id programs, which detach per-task events */
	__u64 lost_exits; /* RECORD_EXIT that did not fit in the ring */
	__u64 table_full; /* processes for which there was no room in a map */
};
