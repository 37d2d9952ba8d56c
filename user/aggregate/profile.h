/* Counts of samples, by stack and labels. A profile keeps its own copy of all that it is given. */
#pragma once

#include "model/event.h"
#include "model/sample.h"

/* What was recorded, and how. */
struct profile_info {
	enum mode mode;
	uint64_t period_ns; /* what one count stands for; 0 where unknown */
	uint64_t start_wall_ns;
	uint64_t start_ns; /* the same instant on the clock of samples */
	uint64_t duration_ns;
	char *title; /* owned: the target, as the user would name it */
	char *tally; /* owned: see tally_describe() */
};

struct profile_options {
	bool timeline; /* also keep, within a bound, when each sample was taken */
};

/* The samples that have one stack and one set of labels. */
struct profile_entry {
	const uint32_t *frames; /* leaf first, for profile_frame() */
	uint32_t depth;
	uint32_t labels; /* for profile_labels() */
	uint64_t count;
};

struct profile *profile_new(const struct profile_options *options);
void profile_free(struct profile *profile);
struct profile_info *profile_info(struct profile *profile);

void profile_add(struct profile *profile, const struct sample *sample);
void profile_add_event(struct profile *profile, const struct event *event);

uint64_t profile_total(const struct profile *profile);

/* Entries, frames and label sets are each numbered from 0, in the order of first sight. */
size_t profile_entry_count(const struct profile *profile);
const struct profile_entry *profile_entry(const struct profile *profile, size_t id);
size_t profile_frame_count(const struct profile *profile);
const struct frame *profile_frame(const struct profile *profile, uint32_t id);
size_t profile_labels_count(const struct profile *profile);
const struct labels *profile_labels(const struct profile *profile, uint32_t id);
