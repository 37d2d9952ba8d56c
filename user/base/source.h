/* Reading a source file whose path a target chose, without lending it our privileges. */
#pragma once

#include "base/util.h"

#define SOURCE_SIZE_MAX (2 << 20)

/*
 * The text, for free(), with a NUL after it; or NULL. Once links are followed, it has to be a
 * regular file named like Python source. It and each directory above it have to be open to
 * everyone or belong to the calling user, who under sudo is the one that called sudo.
 */
char *source_read(const char *path, size_t *size);

/* The same for what an O_PATH descriptor points to, with the directory `root` in the place of /. */
char *source_read_beneath(int root, int found, size_t *size);
