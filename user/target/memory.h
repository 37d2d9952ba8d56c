/* Bytes at an address: those of a live process, or of a buffer in a test. */
#pragma once

#include "base/util.h"

struct memory {
	/* All of it, or a negative errno. */
	int (*read)(const struct memory *memory, uint64_t address, void *to, size_t size);
	int pid;
};

/* Reading neither stops the process nor shows in it. */
struct memory memory_of_process(int pid);

static inline int memory_read(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	return memory->read(memory, address, to, size);
}

/* The pointer or 64-bit number at `address`, or 0 where that cannot be read. */
uint64_t memory_word(const struct memory *memory, uint64_t address);
