/* Makes labels of a profile's links, so that samples can be chosen and grouped by trace or span. */
#pragma once

#include "aggregate/profile.h"

/* Whether a profile holds the label of this key in its links. */
bool label_is_link(const char *key);

/* A copy in which each link is an entry with those labels. NULL if it has no links. */
struct profile *profile_label_links(const struct profile *profile);
