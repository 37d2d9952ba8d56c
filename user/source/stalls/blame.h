/* Tells from the samples between two polls whether a loop stalled, and on what. */
#pragma once

#include "aggregate/history.h"

enum gap_verdict {
	GAP_NO_STALL,
	GAP_STALL,
	GAP_UNREADABLE, /* it is a loop's, but no stack was read during it */
};

/*
 * The thread of `gap` did not poll for that long. Its stack is that of the poll that came at last,
 * and empty if that is not known. For a stall, `gap` becomes it, with stacks lent by the history.
 */
enum gap_verdict gap_blame(const struct history *history, struct thread_event *gap,
			   uint64_t threshold_ns);
