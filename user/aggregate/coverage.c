#include "aggregate/coverage.h"

static bool has_labels(const struct profile *profile, const struct filter *filter)
{
	for (size_t i = 0; i < profile_labels_count(profile); i++)
		if (filter_wants_labels(filter, profile_labels(profile, i)))
			return true;
	return false;
}

void coverage_add(void *context, const struct profile *profile)
{
	struct coverage *coverage = context;
	const struct profile_info *info = profile_about(profile);
	uint64_t ns = time_range_overlap(&coverage->filter->range, info->start_wall_ns,
					 info->start_wall_ns + info->duration_ns);

	/* Samples with no time of their own all count, however little of it is in the range. */
	if (ns && profile_total(profile) && !profile_tick_count(profile))
		ns = info->duration_ns;
	if (!coverage->while_labelled || has_labels(profile, coverage->filter)) {
		coverage->ns += coverage->unlabelled_ns + ns;
		coverage->unlabelled_ns = 0;
	} else if (coverage->ns) {
		coverage->unlabelled_ns += ns;
	}
}
