/* What goes through the ring buffer. Each record starts with its kind and a pid. */
#pragma once

#include <linux/types.h>

enum record_kind {
	RECORD_SAMPLE = 1,
	RECORD_CODE,
	RECORD_PROCESS,
	RECORD_EXIT,
	RECORD_INSPECT,
	RECORD_LIBRARY,
};

/* RECORD_EXIT: it has exited or exec'd. RECORD_INSPECT: it maps code that we have not seen. */
struct raw_notice {
	__u32 kind;
	__u32 pid;
};

#define ARGUMENTS_MAX 1024
#define EXEC_PATH_MAX 256
#define ENVIRONMENT_MAX 16384

/* A Python process, ahead of its samples. It may be gone when this is read. */
struct raw_process {
	__u32 kind;
	__u32 pid;
	__u32 uid;
	__u32 layout;
	__u64 anchor;
	__u64 cgroup; /* its id in the v2 hierarchy */
	__u32 mount_namespace;
	__u32 arguments_size;
	__u32 parent;
	__u16 forked; /* it has made no exec since */
	__u16 environment_size;
	char arguments[ARGUMENTS_MAX];
	char exec_path[EXEC_PATH_MAX];
	char environment[ENVIRONMENT_MAX]; /* only as much as its size says is sent */
};

/*
 * Each CPU caches the code objects that it has met in a table of slots, which user space mirrors.
 * RECORD_CODE says what a slot holds from now on, and a sample names its frames by slot.
 */
#define CODE_SLOTS_LOG 13
#define CODE_SLOTS (1 << CODE_SLOTS_LOG)
#define CODE_UNKNOWN CODE_SLOTS

enum code_part {
	CODE_NAME,
	CODE_QUALNAME,
	CODE_FILE,
	CODE_LINES,
	CODE_PARTS,
};

#define CODE_PART_MAX 4096

struct raw_code_part {
	__u64 object; /* its address, so that user space can try again */
	__u32 size;   /* in bytes */
	__u16 width;  /* of a character */
	__u16 copied; /* whether it is in `data` */
};

/* Tells a code object from the others that have its address before or after it. */
struct code_identity {
	__u64 address;
	__u32 fingerprint;
	__u32 lines; /* a hash of its line table, where the fingerprint does not cover that */
};

struct raw_code {
	__u32 kind;
	__u32 pid;
	__u16 cpu;
	__u16 slot;
	__u32 first_line;
	struct code_identity identity;
	struct raw_code_part parts[CODE_PARTS];
	__u8 data[CODE_PARTS * CODE_PART_MAX]; /* the copied parts, end to end */
};

/* A stack is a run of words, leaf first, each with a tag in its top byte. */
enum word_tag {
	WORD_CODE = 1, /* a Python frame: slot << 32 | offset of its instruction in bytes */
	WORD_ADDRESS,  /* of the frame in the word before */
	WORD_ENTRY, /* the frames since the last one run in the C function that owns this address */
	WORD_TRUNCATED, /* frames are missing here, for this enum loss */
	WORD_COMPILED,	/* the next Python frame runs as the JIT's code; 1 if that is the leaf */
	WORD_JOINED,	/* the frame before has no eval loop of its own, and goes with its callee */

	WORD_COLLECTOR = 0x20, /* the next frame has set off the collection that is going on */
	WORD_DETAIL,	       /* see abi/latency.h */
	WORD_COMPILER,	       /* the JIT is at work for the next frame */
	WORD_GC_TOTAL,	       /* see abi/latency.h */

	/* For threads that run no Python. See pools.h. */
	WORD_SCANNED = 0x30, /* the pc, and then each word that may be a return address */
	WORD_CODE_PAGES,     /* how much code the process has mapped */
	WORD_THREAD_NAME,    /* a part of it */
	WORD_CALLER,	     /* the tid of a Python thread */

	/* The chain of tasks. See abi/asyncio.h. */
	WORD_TASK = 0x40,
	WORD_TASK_NAME,
	WORD_TASK_FRAME,
	WORD_TASK_NOTE,

	WORD_REQUEST = 0x50, /* see abi/requests.h */

	/* These 32 are each runtime's own. See runtime_ops.translate. */
	WORD_PRIVATE = 0x60,

	/* The native stack follows the runtime's. See abi/native.h. */
	WORD_NATIVE = 0x80, /* a frame in a file */
	WORD_GENERATED,	    /* a frame in no file, by its address */
	WORD_PC,	    /* of the frame in the word before */
	WORD_OWNER,	    /* the frame before takes up the address of this WORD_ENTRY */
	WORD_GAP,	    /* native frames are missing here, for this enum loss */
	WORD_KERNEL = 0xff, /* the whole word is an address in the kernel */
};

#define WORD(tag, value) ((__u64)(tag) << 56 | WORD_VALUE(value))
#define WORD_TAG(word) ((word) >> 56)
#define WORD_VALUE(word) ((__u64)(word) & ((1ULL << 56) - 1))

#define WORD_IS_PRIVATE(word) (WORD_TAG(word) - WORD_PRIVATE < 32)

#define OFFSET_NOT_STARTED 0xffffffff
#define OFFSET_UNKNOWN 0xfffffffe
#define OFFSET_IS_LINE                                                                             \
	0x40000000 /* a flag: the frame has no bytecode, and notes its line itself                 \
		    */

/* Flags in the value of a WORD_CODE, above its slot. */
#define CODE_LEASED (1ULL << 53) /* user space has yet to prove it: see walk/cpython_lease.h */
#define CODE_COMPILED (1ULL << 54)
#define CODE_INLINED (1ULL << 55)
#define CODE_SLOT(value) ((__u16)((value) >> 32))

#define FRAMES_MAX 4096
#define WORDS_MAX 16384

enum sample_flags {
	SAMPLE_HOLDS_GIL = 1 << 0,
	SAMPLE_NEW_THREAD = 1 << 7, /* user space is woken to read its name while it lives */
	SAMPLE_GC_GUESSED = 1 << 8, /* see walk/cpython_gc.h */
	SAMPLE_GC_RUNNING = 1 << 9, /* some thread of its interpreter is collecting */
	SAMPLE_NO_PYTHON = 1 << 10, /* of a thread without Python frames, other than the main one */
	SAMPLE_SCANNED = 1 << 11,   /* it has WORD_SCANNED */
	SAMPLE_PARKED = 1 << 12,    /* TRIGGER_CALLER: the thread was off the CPU throughout */
	SAMPLE_POOL_CHANGED = 1 << 13, /* user space is woken to read the process's mappings */
	SAMPLE_JIT_ENTRIES =
		1 << 14,	  /* only compiled frames have entries; see resolve/interleave.c */
	SAMPLE_PRIVATE = 1 << 15, /* each runtime's own */
};

/* What made the kernel take a sample, which decides the sources that get it. */
enum trigger {
	TRIGGER_NONE, /* the stack is only read, and not sent */
	TRIGGER_CPU,
	TRIGGER_CALLER, /* these two come ahead of a native thread's sample: see pools.h */
	TRIGGER_SURVEY,
	TRIGGER_FAULT,
	TRIGGER_WAIT,
	TRIGGER_GIL_TAKEN,
	TRIGGER_POLL,
	TRIGGER_REQUEST_START,
	TRIGGER_REQUEST_END,  /* a call of an entry may have ended */
	TRIGGER_REQUEST_SEND, /* the first write of a round trip on a socket */
	TRIGGER_REQUEST_REPLY,
	TRIGGER_GC,
	TRIGGER_GC_BLOCKED, /* a thread that was collecting has left the CPU */
	TRIGGER_ADDITION,   /* a watched container has grown */
	TRIGGER_DEATH,
	TRIGGER_UNLOCK, /* it wakes a thread that has waited long on a futex */
};

struct raw_sample {
	__u32 kind;
	__u32 pid;
	__u32 tid;
	__u16 cpu;
	__u16 flags;
	__u64 time_ns;
	__u64 thread_id; /* the runtime's: threading.get_ident() */
	__u32 count;
	__u32 interpreter;
	__u32 length; /* in words */
	__u32 trigger;
	__u64 words[WORDS_MAX];
};
