/* Every way in which a sample is lost or cut short has a name and a count. */
#pragma once

#include <linux/types.h>

#define ADVICE_SWAP "Check whether the target is swapped out, and give it more memory."
#define ADVICE_DAMAGE "Look for an extension that corrupts the target's memory."

/*
 * LOSS(name, key for scripts, whether the whole sample is dropped, text that follows a number, what
 * to do when there are many). A stack that is only cut short needs no advice.
 */
#define LOSSES(LOSS)                                                                               \
	LOSS(NO_FRAMES, "no_python_frame", 1, "outside any Python frame",                          \
	     "Add --native to see the time that is spent in C alone.")                             \
	LOSS(RING_FULL, "ring_full", 1, "lost to a full ring buffer",                              \
	     "Lower the rate with -r, or choose a narrower target.")                               \
	LOSS(TORN, "torn", 1, "dropped in the middle of a call or return",                         \
	     "Record for longer, and mind that very short calls are undercounted.")                \
	LOSS(CODE_FREED, "code_freed", 1, "dropped for code that was freed just afterwards",       \
	     "Record for longer, or at under 50 Hz.")                                              \
	LOSS(UNREADABLE, "unreadable", 1, "dropped for unreadable memory", ADVICE_SWAP)            \
	LOSS(FRAME_CYCLE, "frame_cycle", 1, "dropped for a cyclic frame list", ADVICE_DAMAGE)      \
	LOSS(THREAD_LIST, "thread_list", 1, "dropped for a cyclic or endless thread list",         \
	     ADVICE_DAMAGE)                                                                        \
	LOSS(BUSY, "busy", 1, "dropped for interrupting another sample",                           \
	     "Lower the rate with -r.")                                                            \
	LOSS(REFUSED, "unsupported", 1, "in an unsupported Python",                                \
	     "Run `pybpf ps` to see why, and use a supported Python.")                             \
	LOSS(NO_PROCESS, "no_process", 1, "dropped for an unknown process",                        \
	     "Lower the rate with -r, or choose a narrower target.")                               \
	LOSS(TOO_DEEP, "too_deep", 0, "cut short at the depth limit", NULL)                        \
	LOSS(CUT_UNREADABLE, "cut_unreadable", 0, "cut short by unreadable memory", NULL)          \
	LOSS(TASK_CHAIN, "task_chain", 0, "cut short in a cyclic or overlong chain of tasks",      \
	     NULL)                                                                                 \
	LOSS(TABLE_PENDING, "table_pending", 0, "cut short before an unwind table was ready",      \
	     NULL)                                                                                 \
	LOSS(NO_UNWIND, "no_unwind_rule", 0, "cut short in code that cannot be unwound", NULL)     \
	LOSS(GENERATED_CODE, "generated_code", 0, "cut short in generated code", NULL)             \
	LOSS(BAD_FILE, "bad_elf", 0, "cut short by a malformed file or unwind table", NULL)        \
	LOSS(BAD_PERF_MAP, "bad_perf_map", 0, "cut short by a malformed perf map", NULL)           \
	LOSS(BAD_STACK, "bad_native_stack", 0, "cut short by a corrupt native stack", NULL)        \
	LOSS(UNMERGED, "unmerged", 0, "cut short where Python and native frames did not pair",     \
	     NULL)                                                                                 \
	LOSS(UNNAMED, "unnamed", 0, "with a frame that could not be named",                        \
	     "Check whether the target is swapped out, or makes new code without end; for the code of a JIT, have that write a perf map.")

enum loss {
	LOSS_NONE,
#define LOSS(name, key, dropped, text, advice) LOSS_##name,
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

/* No two CPUs write to one cache line. */
struct cpu_counters {
	struct counters counters;
} __attribute__((aligned(64)));
