/* The capabilities of this process. */
#pragma once

#include <linux/capability.h>

#include "base/error.h"

/* Whether the calling thread has it in effect. */
bool has_capability(int capability);

/* These two count CAP_SYS_ADMIN, from which Linux split the narrower capabilities. */
bool may_load_programs(void);
bool may_open_mapped_files(void);

/*
 * Gives up CAP_SYS_ADMIN for good, if narrower capabilities do the rest of its work. Where perf
 * events take it, a helper keeps it: see perf_syscall.h. No thread may have been started yet.
 */
int capabilities_drop_admin(struct error *error);
