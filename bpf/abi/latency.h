/* What the programs that time waits and collections share with user space. */
#pragma once

#include <linux/types.h>

/*
 * Where a runtime keeps its GIL and its collector's state; all zeroes if it has neither.
 * scripts/probes/latency.c says how each offset is derived.
 */
struct latency_layout {
	/* The GIL lies in the runtime's state, or else each interpreter points to one. */
	__u32 runtime_gil, interpreter_gil;
	__u32 gil_size;
	__u32 gil_holder, gil_locked, gil_switches;

	/* Likewise, the collector's state is in one or the other. */
	__u32 runtime_gc, interpreter_gc;
	__u32 gc_collecting;
	__u32 gc_frame; /* that set off the collection; 0 where it is not kept */
	__u32 gc_stats;

	/*
	 * The statistics are a block for the young generation, and two for the old ones. With
	 * `stats_sequence`, gc_stats only points to them, and a block is a ring and its index.
	 */
	__u32 stats_size, stats_sequence;
	__u32 young_size, old_size, young_entries, old_entries;
	__u32 entry_size, entry_collections;
};

#define GENERATIONS 3

/* The members of an entry from entry_collections on. Without rings, it has the first three. */
struct gc_totals {
	__s64 collections, collected, uncollectable;
	__s64 candidates;
	__u64 duration; /* a double, in seconds */
	__s64 heap_size;
};

/* A WORD_GC_TOTAL has one member, by its number. */
#define GC_TOTAL_MEMBERS (sizeof(struct gc_totals) / sizeof(__u64))
#define GC_TOTAL_MAX ((1ULL << 48) - 1)
#define GC_TOTAL(place, member, value)                                                             \
	((__u64)(place) << 52 | (__u64)(member) << 48 | ((value)&GC_TOTAL_MAX))
#define GC_TOTAL_PLACE(word) ((word) >> 52 & 15)
#define GC_TOTAL_MEMBER(word) ((word) >> 48 & 15)

/* What a sample says besides its stack, in words of WORD_DETAIL at its end. */
enum detail {
	/* A wait, which ends at the sample's time: first blocked, and then in the run queue. */
	DETAIL_WAIT, /* enum wait_flags */
	DETAIL_BLOCKED_NS,
	DETAIL_QUEUED_NS,
	DETAIL_SYSCALL,
	DETAIL_FILE_MODE, /* of the descriptor that the call waits on, or of the first of several */
	DETAIL_PEER,	  /* repeated: a struct raw_peer, in pieces */
	DETAIL_RAN_NS,	  /* all the CPU time that the thread has had */
	DETAIL_FUTEX,	  /* its address; also with TRIGGER_UNLOCK */
	DETAIL_WOKEN_TID, /* with TRIGGER_UNLOCK */

	/* A wait for the GIL is many waits in the kernel. This is its length so far... */
	DETAIL_GIL_SO_FAR_NS,
	DETAIL_GIL_NS, /* ...and, in a sample with no stack, in the end. */

	DETAIL_UNPOLLED_NS, /* since this thread last came back from the poll that it now enters */

	DETAIL_GC_NS,

	DETAIL_WATCH, /* which container was added to: see abi/additions.h */
	DETAIL_DEATH, /* see abi/deaths.h */

	DETAILS,
};

#define DETAIL_BITS 52
#define DETAIL_MAX ((1ULL << DETAIL_BITS) - 1)
#define DETAIL(key, value)                                                                         \
	((__u64)(key) << DETAIL_BITS | ((__u64)(value) < DETAIL_MAX ? (__u64)(value) : DETAIL_MAX))

enum wait_flags {
	WAITED_FOR_GIL = 1 << 0,
	WAITED_UNINTERRUPTIBLY = 1 << 1,
	WAITED_STOPPED = 1 << 2,
	WAITED_FOR_NO_FILE = 1 << 3,  /* a select() or a poll() of nothing */
	WAITED_SINCE_BEFORE = 1 << 4, /* we did not see it begin */
	WAITED_FOR_CLIENT = 1 << 5,   /* on a socket that listens */
	WAITED_THROTTLED = 1 << 6,    /* its cgroup had used up its quota */
	WAITED_FROZEN = 1 << 7,	      /* with its cgroup */

	/* Of a long futex wait: whether it was for a Lock or an RLock. Neither, if not known. */
	WAITED_FOR_MUTEX = 1 << 8,
	WAITED_FOR_NO_MUTEX = 1 << 9,
};

/* The other end of a socket. */
#define PEER_PIECE 6
#define PEER_ADDRESS_MAX 108

struct peer_header {
	__u16 family;
	__u16 port; /* in network order */
	__u16 size; /* of the address */
};

struct raw_peer {
	struct peer_header header;
	__u8 address[PEER_ADDRESS_MAX];
};

_Static_assert(sizeof(struct peer_header) == PEER_PIECE && PEER_ADDRESS_MAX % PEER_PIECE == 0, "");

/* Fixed before the programs are loaded. */
struct wait_settings {
	__u64 period_ns;
	__u64 threshold_ns;
	__u32 samples_all;	/* sample every kind of wait, and not only those for the GIL */
	__u32 samples_optional; /* nobody counts them, so they can go when too many come */
	__u32 long_waits, gil_waits, stalls; /* which to report, from the threshold on */
	__u32 mutexes;			     /* tell them from other futexes */
	__u32 unlocks;			     /* take the stack of a thread that releases one */
};

#define WAITS_MAX 32768
#define POLLS_MAX 8192
#define COLLECTORS_MAX 4096

/* By the kernel's own id of a thread of a Python process. */
struct thread_wait {
	__u32 pid, tid;
	__u64 since_ns;	 /* when it left the CPU; 0 while it is on one */
	__u64 run_delay; /* its total of time in the run queue, then */
	__u64 ran_ns;	 /* and on a CPU */
	__u32 state;	 /* then; 0 if it was still runnable */
	__u32 held_back; /* WAITED_THROTTLED or WAITED_FROZEN, then */

	/* Its GIL, and how that names it, as of the last walk. */
	__u32 futex_waits;
	__u64 gil, self;
	__u16 gil_size;
	__u8 gil_holder, gil_locked, gil_switches;

	/* The wait for the GIL that it may still be in. */
	__u8 gil_reported;
	__u8 gil_taking; /* so it will do nothing else until it has the GIL */
	__u64 gil_since_ns, gil_until_ns;
	__u64 switches; /* the GIL's count of them, at gil_until_ns */
};

/* In the `polls` map, when a thread last came back from an epoll descriptor. */
struct poll_key {
	__u32 tid, fd;
};

/* User space adds an entry to the `collections` map for each collector that it watches. */
struct collector_key {
	__u64 flag; /* its address */
	__u64 pid;
};

struct collection_state {
	__u64 since_ns;
	__u64 tid; /* 0 between collections */
	struct gc_totals before[GENERATIONS];
};

/* Every collection, whether or not it is over the threshold. One for each CPU. */
struct collection_totals {
	__u64 count, duration_ns;
};

/* Bounds the events that one CPU sends, and counts those that are lost. */
#define EVENTS_PER_SECOND 5000

struct event_limit {
	__u64 second, sent;
	__u64 left_out, without_stack; /* in all */
};
