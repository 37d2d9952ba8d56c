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
		const char *advice; /* a sentence; NULL where the stack is only cut short */
	} reasons[TALLY_REASONS];
};

uint64_t tally_dropped(const struct tally *tally);

/* "1994 samples taken; 3 lost to a full ring buffer", for free(). */
char *tally_describe(const struct tally *tally);

/* What to do, if over 5% of the samples are dropped or unnamed; or else NULL. */
const char *tally_advice(const struct tally *tally);
