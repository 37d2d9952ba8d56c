/* The unwind tables as the kernel has them: one for each file, shared by all processes. */
#pragma once

#include "binary/cfi.h"
#include "kernel/kernel.h"

/* Makes the maps, for the programs that are loaded from now on. */
struct unwind_maps *unwind_maps_open(struct kernel *kernel, struct error *error);
void unwind_maps_close(struct unwind_maps *maps);

/* Gives the kernel a file's table, of which the caller fills in `library` and `state`. */
int unwind_maps_put(struct unwind_maps *maps, const struct binary_key *key,
		    struct unwind_table table, const row_list *rows);

/* Lets the kernel ask about the file again. */
void unwind_maps_drop(struct unwind_maps *maps, const struct binary_key *key);

/* Whether it is time to start afresh, so that files that nothing runs any more take no room. */
bool unwind_maps_are_full(const struct unwind_maps *maps);
void unwind_maps_clear(struct unwind_maps *maps);

/* Gives `alias` the table that `key` has. */
void unwind_maps_alias(struct unwind_maps *maps, const struct binary_key *alias,
		       const struct binary_key *key);
