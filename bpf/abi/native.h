/* What the unwinder of native stacks shares with user space. */
#pragma once

#include <linux/types.h>

enum unwind_method {
	UNWIND_AUTO,
	UNWIND_FP,
	UNWIND_TABLES,
};

/* How to find the canonical frame address (CFA): the caller's stack pointer. */
enum unwind_rule {
	RULE_NONE,   /* the file says nothing about this code */
	RULE_ROOT,   /* there is no caller */
	RULE_SP,     /* sp + cfa */
	RULE_FP,     /* fp + cfa */
	RULE_BASE,   /* base + cfa, in the leaf only */
	RULE_AT_SP,  /* one word above what is stored at sp + cfa */
	RULE_AT_FP,  /* what is stored at fp + cfa; the caller's fp is stored at fp */
	RULE_PLT,    /* a stub, which has pushed a word once it is `cfa` bytes in */
	RULE_SIGNAL, /* the kernel has saved all registers at sp */
	RULE_UNSUPPORTED,
};

/* It holds from its offset in the file up to that of the next row. */
struct unwind_row {
	__u32 offset;
	__s32 cfa : 24;
	__u32 rule : 8;
	__s16 fp, ra; /* where they are saved, from the CFA; 0 while still in their registers */
};

/* After its rows a table has a bucket for each stretch of the file: the rows that hold there. */
struct unwind_bucket {
	__u32 first, count;
	__u32 unused; /* it takes the place of a row */
};

#define UNWIND_BUCKETS(rows) (((rows) + 15) / 16)

/* All tables lie end to end in a few large arrays, which are made as they are needed. */
#define UNWIND_SLABS 64
#define UNWIND_ROWS_LOG 24 /* one file has fewer than 2 to this power */
#define UNWIND_MEMOS 2048  /* for each CPU */
#define LIBRARIES_MAX 2048
#define REGIONS_LIFE_LOG 28 /* the kernel looks at a table again within 2 to this power ns */

enum table_state {
	TABLE_SOUND,
	TABLE_DAMAGED,	 /* so where it has no row, nothing can be assumed */
	TABLE_GENERATED, /* no ELF file, but one that a JIT writes its code through */
};

/* Of a file of code, by its binary_key. That of the vDSO is all zeroes. */
struct unwind_table {
	__u32 library; /* user space's number for the file; 0 until that has seen it */
	__u16 slab;
	__u8 state;
	__u8 bucket_log; /* of the length of a stretch */
	__u32 first, count;
};

/* A row that was looked up lately. */
struct unwind_memo {
	__u64 place;
	struct unwind_row row;
};

struct native_registers {
	__u64 pc, sp, fp;
	__u64 base; /* rbx, in which hand-written assembly keeps sp while it realigns that */
	__u64 link; /* where the architecture has a register for the return address */
};

/* The value of WORD_NATIVE is a place: a library, and an offset in it. */
#define LIBRARY_ID_MAX ((1 << 22) - 1)
#define PLACE(library, offset) ((__u64)(library) << 32 | (offset))
#define PLACE_LIBRARY(value) ((__u32)((value) >> 32) & LIBRARY_ID_MAX)
#define PLACE_OFFSET(value) ((__u32)(value))

/* Flags in WORD_NATIVE and WORD_GENERATED. */
#define NATIVE_RETURN (1ULL << 55)     /* it is a return address, so the call lies before it */
#define NATIVE_TRAMPOLINE (1ULL << 54) /* one of those that `python -X perf` makes */
#define NATIVE_ADDRESS(value) ((value) & (NATIVE_TRAMPOLINE - 1))

#define KERNEL_FRAMES_MAX 64
