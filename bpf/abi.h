/* What the BPF programs and user space share, and nothing else. */
#pragma once

#include <linux/types.h>

#include "bpf/abi/asyncio.h"
#include "bpf/abi/counters.h"
#include "bpf/abi/cpython.h"
#include "bpf/abi/latency.h"
#include "bpf/abi/native.h"
#include "bpf/abi/pypy.h"
#include "bpf/abi/records.h"
#include "bpf/abi/requests.h"

#define PROCESSES_MAX 32768
#define THREADS_MAX 16384
#define BINARIES_MAX 8192
#define LAYOUTS_MAX 1024

enum scope {
	SCOPE_ALL,
	SCOPE_MEMBERS, /* the processes in the `members` map */
	SCOPE_CGROUP,
};

/* Fixed before the programs are loaded, so that the verifier drops what a run does not use. */
struct settings {
	__u32 scope;
	__u32 follow_children;
	__u32 pid_namespace; /* its inode, or 0 for the initial one */
	__u32 wake_above;    /* bytes in the ring at which user space is woken early */
	__u32 walk_options;
	__u32 announce_at_once; /* wake user space for each new process */
	__u32 ignore_execs; /* a new program is recognised by its first sample, and not before */
	__u32 copy_environment;	       /* into each RECORD_PROCESS, for the name of its service */
	__u32 page_size, address_bits; /* of user space */
	__u32 typed_pointers; /* the kernel has BTF of its own, so its helpers can give them */
};

enum walk_options {
	WALK_ENTRIES = 1 << 0,	 /* emit WORD_ENTRY */
	WALK_ADDRESSES = 1 << 1, /* emit WORD_ADDRESS */
	WALK_LEASES = 1 << 2,	 /* see walk/cpython_lease.h */
	WALK_OUTER = 1 << 3,	 /* go on from a subinterpreter into the one that called it */
	WALK_TASKS = 1 << 4,	 /* add the chain of tasks; see abi/asyncio.h */
	WALK_GC_TOTALS = 1 << 5, /* emit WORD_GC_TOTAL */
	WALK_REQUESTS = 1 << 6,	 /* emit WORD_REQUEST; see abi/requests.h */
	WALK_NATIVE = 1 << 8,	 /* unwind the native stack too; it takes WALK_ENTRIES */
	WALK_ONLY_FP = 1 << 9,
	WALK_ONLY_TABLES = 1 << 10,
	WALK_PCS = 1 << 11, /* emit WORD_PC */
	WALK_KERNEL = 1 << 12,
};

enum runtime_kind {
	RUNTIME_CPYTHON = 1,
	RUNTIME_PYPY,
};

/* How to walk the stacks of one build of a runtime. */
struct layout {
	__u32 kind;
	__u32 needs_registers; /* the walk's `pc` and `sp` */

	/* Where it is a frame of the JIT's code that takes up a WORD_ENTRY: counted from that. */
	__s16 jit_frame_end, jit_saved_fp;

	struct latency_layout latency;
	union {
		struct cpython_layout cpython;
		struct pypy_layout pypy;
	};
	struct asyncio_layout asyncio;
};

/* Each interpreter that user space knows has a layout, numbered from 1. No number comes twice. */
#define LAYOUT_NONE 0
#define LAYOUT_REFUSED 0xffffffff

/*
 * A file, by the inode that its mappings have. On overlayfs and btrfs, stat() tells other numbers
 * than that inode holds, so user space asks the kernel for a key: see kernel_key_source().
 */
struct binary_key {
	__u64 size;
	__u64 inode;
	__u64 address; /* of the inode: btrfs repeats numbers, and a device's is used again */
	__u32 device;
	__u32 generation;
	__s64 modified;
};

/* A thread has run code of a file that the kernel has no unwind table for. */
struct raw_library {
	__u32 kind;
	__u32 tid;
	__u64 address;
	struct binary_key key;
};

/* What user space has found out about a file of code. */
struct binary {
	__u32 layout;
	__u32 page;	      /* of the file, where the mapping begins that... */
	__s64 anchor;	      /* ...lies this far before the runtime's state */
	__s64 anchor_pointer; /* the same for its entry in the GOT; 0 if it has none */
	__u64 started; /* where in the state a word is set while the runtime runs; 0 if unknown */
};

/* A process may map several interpreters, and is taken to run the one with the best claim. */
enum claim {
	CLAIM_NONE,
	CLAIM_DORMANT,	/* it has not been started, so far */
	CLAIM_COPIED,	/* a state in another file runs, which is its own copy or another's */
	CLAIM_POSSIBLE, /* its runtime gives no way to tell; this and the next are final */
	CLAIM_RUNNING,
};

/* By pid in pybpf's namespace. An exec or an exit removes it. */
struct process_state {
	__u32 layout;

	/* Tells apart address spaces that repeat an address. 0 until the process is announced. */
	__u32 instance;

	__u64 anchor; /* the address of the runtime's state: _PyRuntime */

	/* Where user space wrote this entry: mm->start_stack, in case an exec overtook it. */
	__u64 expected_stack;

	__u32 unsure; /* its claim is not final, so another interpreter may yet prove to be the one
		       */

	/* Until it is known to run one: when its mappings were last searched, and how large they
	 * were. */
	__u64 searched_ns;
	__u32 searched_pages;
	__u32 searches;

	/* What it has put in the ring while that was crowded, and in which quarter of a second. */
	__u32 crowding, crowding_window;
};
