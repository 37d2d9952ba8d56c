/* Finds the pages of a process's heap that are in use. Reading any other would map one for it. */
#pragma once

#include "model/native.h"

#define HEAP_RUN_MAX (256 << 10)

struct heap_scan {
	const char *library;	     /* how the name of a file begins */
	struct address_range mapped; /* where the process has that; set before the first visit */
	void (*visit)(struct heap_scan *scan, uint64_t address, size_t size);
};

/* Returns -ENOENT if the process does not map the library, and -EFBIG if it had to stop short. */
int heap_scan(int pid, struct heap_scan *scan);
