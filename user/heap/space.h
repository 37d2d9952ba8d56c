/* An address space that can be read without changing it: a live process's, or a test's. */
#pragma once

#include "base/util.h"

#define BLOCK_BYTES 16384
#define BLOCK_PART_BYTES 4096
#define BLOCK_PARTS (BLOCK_BYTES / BLOCK_PART_BYTES)

struct space {
	/* Copies an aligned block, and returns a bit for each part of it that could be had. */
	unsigned int (*read_block)(struct space *space, uint64_t address, void *to);

	/* All of it or nothing, and only if it is resident. It lies within one page. */
	bool (*read)(struct space *space, uint64_t address, void *to, size_t size);

	uint64_t (*resident_bytes)(struct space *space, uint64_t address, uint64_t size);

	/* Whether all of the range is mapped, resident or not. */
	bool (*is_mapped)(struct space *space, uint64_t address, uint64_t size);
};

/* Returns NULL and sets errno if the process may not be read. */
struct space *space_open(int pid);
void space_close(struct space *space);

/* False once the process has exited or called exec. */
bool space_is_alive(struct space *space);

/* The thread whose directory in /proc describes the memory: the main one, unless it has exited. */
int space_thread(struct space *space);
