/*
 * The verifier skips code that the settings make dead, but several of its passes still go over
 * every instruction that libbpf has linked in. So calls to a walker that is turned off are sent to
 * an empty routine before libbpf sees them, which halves the size of most programs.
 */
#pragma once

#include "base/util.h"

/* A copy of one of our own BPF objects for these enum walk_options, for free(). */
void *object_pruned(const void *object, size_t size, uint32_t walk_options, bool pypy);
