/*
 * On arm64 a watchpoint traps before the store, and the kernel has to step the thread over it.
 * Before Linux 6.6, 6.1.55, 5.15.133 and 5.10.197 it did not if a BPF program was attached, and
 * the thread trapped for ever.
 */
#pragma once

#include <stdbool.h>

#if defined(__aarch64__)
#define WATCHPOINTS_TRAP_EARLY true
#else
#define WATCHPOINTS_TRAP_EARLY false
#endif

/* Tries it on pybpf itself. `event` is a watchpoint of this thread's, with its program. */
bool watchpoint_is_stepped_over(int event, volatile int *watched);
