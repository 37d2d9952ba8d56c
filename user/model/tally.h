/* What became of the samples that were taken. */
#pragma once

#include "base/util.h"

#define TALLY_REASONS 32

struct tally {
	uint64_t taken;
	size_t count;
	struct tally_reason {
		const char *key;  /* for scripts, and never renamed: "ring_full" */
		const char *text; /* follows a number: "lost to a full ring buffer" */
		bool dropped;	  /* as opposed to kept, but cut short or missing a name */
		uint64_t samples;
	} reasons[TALLY_REASONS];
};

uint64_t tally_dropped(const struct tally *tally);

/* "1994 samples taken; 3 lost to a full ring buffer", for free(). */
char *tally_describe(const struct tally *tally);
