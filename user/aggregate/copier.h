/* Carries chosen samples and pauses into another profile, with the frames and labels they use. */
#pragma once

#include "aggregate/profile.h"

#define COPIER_LEFT_OUT (UINT32_MAX - 1)

/* Returns the id that a set of labels has in `to`, or COPIER_LEFT_OUT for all that bears it. */
typedef uint32_t relabel_fn(const void *context, const struct labels *labels, struct profile *to);

/* `relabel` is asked once for each set. NULL keeps them all as they are. */
struct copier *copier_new(const struct profile *from, struct profile *to, relabel_fn *relabel,
			  const void *context);
void copier_free(struct copier *copier);

/* Adds `count` samples like the entry that has this id in `from`. */
void copier_add_entry(struct copier *copier, size_t id, uint64_t count);

/* Says of `count` of the samples that have been added for a link's entry that they are in its span.
 */
void copier_add_link(struct copier *copier, uint32_t id, uint64_t count);

/*
 * These have the ids of `from`. A tick is left out unless its entry has been added, and loses its
 * link unless that has.
 */
void copier_add_tick(struct copier *copier, struct profile_tick tick);
void copier_add_event(struct copier *copier, struct profile_event event);
