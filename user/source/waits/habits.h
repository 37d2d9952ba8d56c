/*
 * Tells idleness from how each thread behaves.
 *
 * A thread that serves has a home: the outermost place at which it waits, and to which it comes
 * back after each piece of work. A wait there is idle. One deeper down, or in a request, is part of
 * the work.
 */
#pragma once

#include "source/waits/wait.h"

struct habits *habits_new(void);
void habits_free(struct habits *habits);

/* Learns from the wait, of which `new_ns` have not been told before, and sets its idleness. */
void habits_judge(struct habits *habits, struct wait *wait, uint64_t new_ns, uint64_t watched_ns);
