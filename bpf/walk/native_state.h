/* What the unwinder keeps in a walk. */
#pragma once

#include "bpf/abi.h"

#define STACK_WINDOW 4096 /* the smallest page, so that no read of it crosses one */
#define REGIONS_MAX 16

enum region_kind {
	REGION_DATA,	  /* no code */
	REGION_GENERATED, /* code without a file */
	REGION_FILE,
};

/* A mapping of the process. */
struct region {
	__u64 start, size;
	__u64 offset; /* of its start in the file */
	__u32 kind;
	struct unwind_table table;
};

struct native_walk {
	struct native_registers registers; /* of the frame that comes next; set by the caller */
	__u64 host;			   /* see native_host.h */
	__u8 exact;			   /* the pc is not a return address */
	__u8 sp_unsure;			   /* it may be too low: see FRAME_RECORD_FLOATS */

	/* The next call from C into Python, from the runtime's words. */
	__u8 seeking, compiled;
	__u32 cursor, runtime_words;
	__u64 entry;

	/* The part of the stack that the last frame took up. */
	__u64 low, size;

	/* The search for the frame that holds `entry`: the next word, and why it came to that. */
	__u64 scan, scan_fp;
	__u32 gap;

	/* A lookup and its results. */
	__u64 address;
	__u32 first, count, offset;
	struct native_registers caller;
	struct unwind_row row;
	struct region region;
	struct raw_library request;

	/* The mappings met lately, which hold while these stay the same. */
	__u64 regions_version;
	__u32 regions_instance, regions_used;
	struct region regions[REGIONS_MAX];

	__u64 window;
	__u64 stack[STACK_WINDOW / 8];
};
