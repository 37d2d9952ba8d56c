/* Tells one file of code from all others. */
#pragma once

#include "base/util.h"
#include "bpf/abi.h"

/* Keys that the kernel is to recognise come from the kernel. All zeroes gives those of stat(). */
struct key_source {
	void *context;
	int (*read)(void *context, int fd, struct binary_key *key);
};

int binary_key_read(const struct key_source *source, int fd, struct binary_key *key);

/* Whether two keys agree in what a copy of a file keeps, and a write to it changes. */
bool binary_key_is_alike(const struct binary_key *key, const struct binary_key *other);
