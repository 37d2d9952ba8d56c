/* What the kernel can do, found out by trying. Without privileges it seems to lack everything. */
#pragma once

#include <stdbool.h>

/* These two answer false if they cannot tell. */
bool kernel_is_too_old(void);
bool kernel_is_confidential(void);

bool kernel_has_tracepoint(const char *name);

/* Whether the programs are handed a task's registers, as HAS_TASK_PT_REGS has it. */
bool kernel_gives_registers(void);

/* Up to Linux 5.10, maps count against RLIMIT_MEMLOCK. */
bool kernel_counts_locked_memory(void);
