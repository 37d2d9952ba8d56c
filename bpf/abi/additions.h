/* The watch on the length of a container, which finds the stacks that add to it. */
#pragma once

#include <linux/types.h>

#define WATCHED_LENGTHS_MAX 1024

/* A write costs the target microseconds, so a watch ends once it has seen this many. */
#define WATCHED_WRITES_MAX 256

struct watched_length_key {
	__u64 address, pid;
};

struct watched_length {
	__u32 index;  /* user space's number for it */
	__u32 length; /* its lower half, after the last write */
	__u32 writes;
};
