/* Finds the socket behind a transport of asyncio or of uvloop. */
#pragma once

#include "runtime/cpython/object.h"

/* Its inode, or 0. */
uint64_t transport_socket(const struct cpython_heap *heap, uint64_t transport);
