/* gzip, in memory. */
#pragma once

#include "base/util.h"

/* The compressed bytes, for free(). `size` is under 4 GiB. */
void *gzip_compress(const void *bytes, size_t size, size_t *compressed_size);

bool gzip_recognise(const void *bytes, size_t size);

/*
 * Sets *plain, for free(), which has a NUL after its last byte. Fails with -EFBIG past `limit`,
 * -ENODATA where the input ends early, and -EBADMSG where it is damaged.
 */
int gzip_expand(const void *bytes, size_t size, size_t limit, char **plain, size_t *plain_size);
