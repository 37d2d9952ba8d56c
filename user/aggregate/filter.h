/* Which samples of a saved profile are wanted. All zeroes wants every one. */
#pragma once

#include <regex.h>

#include "base/moment.h"
#include "model/labels.h"

struct filter_pattern {
	regex_t regex;
	bool ignores;
};

struct filter {
	struct time_range range;
	VEC(struct filter_pattern *) patterns;
	bool focuses;
	bool no_idle;
	VEC(struct label) labels;
};

/* A stack passes if it has no FILTER_IGNORED frame, and a FILTER_FOCUSED one. */
enum filter_verdict {
	FILTER_FOCUSED = 1 << 0,
	FILTER_IGNORED = 1 << 1,
};

/* An extended regular expression, to look for in the name and in the file of each frame. */
int filter_add_pattern(struct filter *filter, const char *pattern, bool ignores,
		       struct error *error);

/* A sample must have every key that is added, with any one of its values or shell patterns. */
void filter_add_label(struct filter *filter, const char *key, const char *value);

/* Adds the labels of `from` whose keys it has none of yet. */
void filter_inherit_labels(struct filter *filter, const struct filter *from);

unsigned int filter_judge_frame(const struct filter *filter, const struct frame *frame);
bool filter_wants_labels(const struct filter *filter, const struct labels *labels);
void filter_release(struct filter *filter);
