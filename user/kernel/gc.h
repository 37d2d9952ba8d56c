/* Hardware watchpoints on the flags that collectors set while they run. */
#pragma once

#include "kernel/kernel.h"

/* Collections from the threshold on are reported; with 0, none are, but samples still get [gc]. */
struct gc_source *gc_source_open(struct kernel *kernel, uint64_t threshold_ns, struct error *error);
void gc_source_close(struct gc_source *source);

void gc_source_totals(const struct gc_source *source, struct collection_totals *totals);

/* The collections that were left out of a storm. */
uint64_t gc_source_refused(const struct gc_source *source);

/* Call it a few times a second. */
void gc_source_tend(struct gc_source *source);

/* Watches a flag on each thread that the process has or will have. NULL, with errno, on failure. */
struct watchpoint *watchpoint_set(struct gc_source *source, int pid, uint64_t flag);
void watchpoint_clear(struct watchpoint *watchpoint);

/* Moves watchpoints from the threads to the CPUs, as far as there is room. */
void gc_source_widen(struct gc_source *source);
