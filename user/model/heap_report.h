/* What holds the memory of one process. */
#pragma once

#include "base/vec.h"
#include "model/sample.h"

/* These add up to what is resident. */
enum memory_part {
	PART_OBJECTS,	  /* that the walk reached */
	PART_UNREACHED,	  /* in use in Python's allocator, but by nothing that was reached */
	PART_PYTHON_FREE, /* that Python's allocator keeps */
	PART_MALLOC_FREE, /* that glibc's keeps */
	PART_NATIVE,	  /* all other anonymous memory */
	PART_FILES,
	PARTS,
};

struct memory_account {
	uint64_t resident;
	uint64_t parts[PARTS];
	uint64_t shared; /* anonymous pages that another process has too, as after a fork */
	uint64_t swapped;
};

struct heap_type {
	char *name, *module;
	uint64_t count, bytes;
	int64_t grew_bytes;
};

struct holder {
	char *path, *type;
	char *item_type; /* NULL unless it is a collection with items of its own */
	uint64_t count;	 /* of the objects that the path names; more than 1 where it has a [*] */
	uint64_t length; /* of those that are collections, added up */
	uint64_t objects, bytes;
	int64_t grew_bytes;
	bool growing; /* It grew in each half of the period, and kept what it gained. */

	/* Where the length of the container that gets its new items is kept, or 0. */
	uint64_t length_address, watched_length;
	struct stack adder; /* empty where none was seen */
};

/* It owns all that it points to but the process. */
struct heap_report {
	const struct process *process;
	uint64_t period_ns; /* from the first walk to the last, or 0 after only one */
	struct memory_account first, last;
	uint64_t reached_bytes, objects;
	int64_t reached_grew_bytes;
	uint64_t absent_bytes; /* those of reached_bytes that are not resident */
	uint64_t skipped;      /* objects that changed, died or were swapped out */
	VEC(char *) gaps;      /* why the result is partial */
	VEC(struct heap_type) types;
	VEC(struct holder) holders;
};

void heap_report_release(struct heap_report *report);
