/* Reads from the allocators' own headers how much of their memory is in use, and how much is free.
 */
#pragma once

#include "heap/layout.h"
#include "heap/space.h"

/* Resident bytes. */
struct allocator_usage {
	uint64_t used, free;
};

/* Each adds what it finds in a range of anonymous memory, which may be another allocator's. */
void pymalloc_measure(struct space *space, const struct heap_layout *layout,
		      struct address_range range, struct allocator_usage *usage);
void mimalloc_measure(struct space *space, const struct heap_layout *layout,
		      struct address_range range, struct allocator_usage *usage);

/* The free bytes of glibc's main heap, or of those of threads that start in the range. */
uint64_t glibc_free_in_main_heap(struct space *space, struct address_range range);
uint64_t glibc_free_in_thread_heaps(struct space *space, struct address_range range);
