/* What each thread of a snapshot waits for, who holds its lock, and which are deadlocked. */
#pragma once

#include "snapshot/snapshot.h"
#include "source/waits/reason.h"

/* Fills in each view's blockage. Returns the call of each, in the same order, for free(). */
struct blocking_call *blockages_find(struct snapshot *snapshot, const struct tracker *tracker);

/* Sets `deadlocked` and `stuck`, from the holders. */
void deadlocks_mark(const thread_view_list *views);
