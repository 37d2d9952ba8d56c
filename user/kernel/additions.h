/* Watchpoints on the lengths of containers. Each write that makes one longer is a TRIGGER_ADDITION.
 */
#pragma once

#include "kernel/kernel.h"

struct length_watches *length_watches_open(struct kernel *kernel, struct error *error);
void length_watches_close(struct length_watches *watches);

/* Its samples have `index` as their DETAIL_WATCH. Returns a negative errno on failure. */
int length_watches_add(struct length_watches *watches, int pid, uint64_t address, uint64_t length,
		       uint32_t index);

/* Ends those that have seen enough. Call it often, as each write slows the target until then. */
void length_watches_poll(struct length_watches *watches);
