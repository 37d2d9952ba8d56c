/* An instance whose memory is read a page at a time, for a search that makes many small reads. */
#pragma once

#include "runtime/runtime.h"

#define PAGED_MAX 512

/* For free(). It keeps so many pages, and must not be read once the instance has gone. */
struct instance *paged_new(const struct instance *instance, size_t pages);

/* Starts afresh, on this instance. */
void paged_aim(struct instance *paged, const struct instance *instance);

/* Forgets the pages, so that the next reads see the present. */
void paged_refresh(struct instance *paged);

/* Whether it has been read so often that it refuses to go on. */
bool paged_is_spent(const struct instance *paged);
