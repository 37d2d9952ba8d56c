#include "aggregate/sum.h"

#include <string.h>

#include "aggregate/copier.h"
#include "aggregate/links.h"

/* One profile on its way into the sum. */
struct transfer {
	struct profile_sum *sum;
	const struct filter *filter;
	const struct profile *from;
	struct copier *copier;
	uint8_t *verdicts; /* the filter's, by frame */

	uint64_t to_wall; /* added to a time; it may wrap */
	uint64_t from_period, to_period, carried;
};

static const struct filter no_filter;

/* What rounding takes from one count goes to the next, so that the time adds up. */
static uint64_t rescale(struct transfer *transfer, uint64_t count)
{
	uint64_t time;

	if (transfer->from_period == transfer->to_period)
		return count;
	time = count * transfer->from_period + transfer->carried;
	transfer->carried = time % transfer->to_period;
	return time / transfer->to_period;
}

static uint32_t relabel(const void *context, const struct labels *labels, struct profile *to)
{
	const struct transfer *transfer = context;
	static const char *const keys[] = { LABEL_APP_PACKAGE, LABEL_COMMAND, LABEL_INTERPRETER };
	struct label borrowed[ARRAY_SIZE(keys)];
	struct labels kept = { .list.items = borrowed };

	if (!filter_wants_labels(transfer->filter, labels))
		return COPIER_LEFT_OUT;
	if (!transfer->sum->drop_labels)
		return profile_put_labels(to, labels);
	for (size_t at = 0; at < ARRAY_SIZE(keys); at++) {
		const struct label *label = labels_find(labels, keys[at]);

		if (label && (transfer->sum->keep_owners || !strcmp(keys[at], LABEL_INTERPRETER)))
			borrowed[kept.list.count++] = *label;
	}
	return profile_put_labels(to, &kept);
}

static bool wants_stack(const struct transfer *transfer, const uint32_t *frames, uint32_t depth)
{
	unsigned int verdict = transfer->filter->focuses ? 0 : FILTER_FOCUSED;

	for (uint32_t i = 0; transfer->filter->patterns.count && i < depth; i++)
		verdict |= transfer->verdicts[frames[i]];
	return verdict == FILTER_FOCUSED;
}

static bool wants_state(const struct transfer *transfer, size_t entry)
{
	return !transfer->sum->switched_ns ||
	       !profile_entry_waits(transfer->from, profile_entry(transfer->from, entry));
}

/* A timeline that is partial lacks its start; or its end, if release 0.1 wrote it. */
static bool wants_untimed(struct transfer *transfer, uint64_t first_tick_ns, uint64_t last_tick_ns)
{
	const struct profile_info *info = profile_about(transfer->from);
	const struct time_range *range = &transfer->filter->range;
	uint64_t start = info->start_wall_ns, end = start + info->duration_ns;

	if (last_tick_ns &&
	    first_tick_ns - MIN(first_tick_ns, start) > end - MIN(end, last_tick_ns))
		end = first_tick_ns;
	else
		start = MAX(start, last_tick_ns);
	if (profile_timed_total(transfer->from) == profile_total(transfer->from) ||
	    !time_range_overlaps(range, start, end))
		return false;
	if (start < range->since_ns || (range->until_ns && end > range->until_ns))
		transfer->sum->coarse = true;
	return true;
}

/* Of the count of an entry or a link: what has ticks, and what of that is in the range. */
struct share {
	uint64_t timed, wanted;
};

/* `shares` is by link. Rounding cannot add to the sum here, as a link only divides its entry. */
static void transfer_links(struct transfer *transfer, const struct share *shares, bool untimed)
{
	for (uint32_t id = 1; id <= profile_link_count(transfer->from); id++) {
		uint64_t count = profile_link(transfer->from, id)->count;
		uint64_t rest =
			untimed ? rescale(transfer, count - MIN(count, shares[id].timed)) : 0;

		copier_add_link(transfer->copier, id, shares[id].wanted + rest);
	}
}

static void transfer_samples(struct transfer *transfer)
{
	const struct profile *from = transfer->from;
	struct share *shares = xcalloc(profile_entry_count(from), sizeof(*shares));
	struct share *link_shares = xcalloc(profile_link_count(from) + 1, sizeof(*link_shares));
	uint32_t *counts = xcalloc(profile_tick_count(from), sizeof(*counts));
	uint64_t first_tick = UINT64_MAX, last_tick = 0;
	bool untimed;

	for (size_t i = 0; i < profile_tick_count(from); i++) {
		const struct profile_tick *tick = profile_tick(from, i);
		uint64_t time = tick->time_ns + transfer->to_wall, count = 0;

		if (time_range_overlaps(&transfer->filter->range, time, time) &&
		    wants_state(transfer, tick->entry))
			count = rescale(transfer, tick->count);
		counts[i] = MIN(count, UINT32_MAX);
		shares[tick->entry].timed += tick->count;
		shares[tick->entry].wanted += count;
		link_shares[tick->link].timed += tick->count;
		link_shares[tick->link].wanted += count;
		first_tick = MIN(first_tick, time);
		last_tick = MAX(last_tick, time);
	}
	untimed = wants_untimed(transfer, first_tick, last_tick);
	for (size_t i = 0; i < profile_entry_count(from); i++) {
		const struct profile_entry *entry = profile_entry(from, i);
		uint64_t rest;

		if (!wants_state(transfer, i))
			continue;
		rest = untimed ? rescale(transfer, entry->count - shares[i].timed) : 0;
		if (wants_stack(transfer, entry->frames, entry->depth))
			copier_add_entry(transfer->copier, i, shares[i].wanted + rest);
	}
	if (!transfer->sum->drop_labels)
		transfer_links(transfer, link_shares, untimed);
	for (size_t i = 0; i < profile_tick_count(from); i++) {
		struct profile_tick tick = *profile_tick(from, i);

		tick.time_ns += transfer->to_wall;
		tick.count = counts[i];
		copier_add_tick(transfer->copier, tick);
	}
	free(shares);
	free(link_shares);
	free(counts);
}

/* A death is listed by itself, and so must still say whose it was when the labels are dropped. */
static void transfer_event(struct transfer *transfer, struct profile_event event)
{
	struct labels attributes = { 0 };

	if (event.kind == EVENT_DEATH && transfer->sum->drop_labels) {
		labels_set_all(&attributes, profile_labels(transfer->from, event.labels));
		labels_set_all(&attributes, &event.attributes);
		event.attributes = attributes;
	}
	copier_add_event(transfer->copier, event);
	labels_release(&attributes);
}

static void transfer_events(struct transfer *transfer)
{
	for (size_t i = 0; i < profile_event_count(transfer->from); i++) {
		struct profile_event event = *profile_event(transfer->from, i);

		event.time_ns += transfer->to_wall;
		if (time_range_overlaps(&transfer->filter->range, event.time_ns,
					event.time_ns + event.duration_ns) &&
		    wants_stack(transfer, event.frames, event.depth))
			transfer_event(transfer, event);
	}
}

static void transfer_all(struct profile_sum *sum, const struct profile *from,
			 const struct filter *filter)
{
	const struct profile_info *info = profile_about(from);
	uint64_t overflow = profile_overflow(sum->profile);
	uint64_t period = profile_about(sum->profile)->measure.period_ns;
	struct transfer transfer = {
		.sum = sum,
		.filter = filter,
		.from = from,
		.copier = copier_new(from, sum->profile, relabel, &transfer),
		.verdicts = xcalloc(profile_frame_count(from), 1),
		.to_wall = info->start_wall_ns - info->start_ns,
		.from_period = period ? info->measure.period_ns : 0,
		.to_period = period,
		.carried = period / 2,
	};

	for (size_t i = 0; i < profile_frame_count(from); i++)
		transfer.verdicts[i] = filter_judge_frame(filter, profile_frame(from, i));
	transfer_samples(&transfer);
	transfer_events(&transfer);
	sum->overflow += profile_overflow(sum->profile) - overflow;
	free(transfer.verdicts);
	copier_free(transfer.copier);
}

static void transfer_input(struct profile_sum *sum, const struct profile *from,
			   const struct filter *filter)
{
	struct profile *labelled = NULL;

	vec_for_each(&filter->labels, wanted)
		if (!labelled && label_is_link(wanted->key))
			labelled = profile_label_links(from);
	transfer_all(sum, labelled ?: from, filter);
	profile_free(labelled);
}

/* Fills the sum afresh from itself, at this rate and by the rules that now hold. */
static void rebuild_sum(struct profile_sum *sum, uint64_t period_ns)
{
	struct profile *old = sum->profile;

	sum->profile = profile_new(&sum->options);
	profile_info_copy(profile_info(sum->profile), profile_about(old));
	profile_info(sum->profile)->measure.period_ns = period_ns;
	transfer_all(sum, old, &no_filter);
	profile_free(old);
}

/* Counts at the higher of two rates lose nothing to rounding, so the sum moves to that. */
static void adopt_rate(struct profile_sum *sum, uint64_t period_ns)
{
	struct profile_info *info = profile_info(sum->profile);

	if (period_ns == info->measure.period_ns)
		return;
	if (!period_ns || !info->measure.period_ns) {
		sum->rate_lost = true;
		info->measure = (struct measure){ 0 };
		return;
	}
	sum->rescaled = true;
	if (period_ns < info->measure.period_ns)
		rebuild_sum(sum, period_ns);
}

static void widen_span(struct profile_info *sum, const struct profile_info *info,
		       const struct time_range *range)
{
	uint64_t start = info->start_wall_ns, end = start + info->duration_ns;

	if (!start) {
		sum->duration_ns += sum->start_wall_ns ? 0 : info->duration_ns;
		return;
	}
	if (!time_range_overlaps(range, start, end))
		return;
	start = MAX(start, range->since_ns);
	end = range->until_ns ? MIN(end, range->until_ns) : end;
	if (sum->start_wall_ns) {
		end = MAX(end, sum->start_wall_ns + sum->duration_ns);
		start = MIN(start, sum->start_wall_ns);
	}
	sum->start_ns = sum->start_wall_ns = start;
	sum->duration_ns = end - start;
}

static void note_services(struct profile_sum *sum, const struct profile *profile)
{
	for (size_t i = 0; i < profile_labels_count(profile); i++) {
		const struct label *label = labels_find(profile_labels(profile, i), LABEL_SERVICE);
		bool skip = !label || !label->text || sum->services.count >= SUM_SERVICES_MAX;

		for (size_t at = 0; !skip && at < sum->services.count; at++)
			skip = !strcmp(sum->services.items[at], label->text);
		if (!skip)
			vec_push(&sum->services, xstrdup(label->text));
	}
}

/* In nanoseconds where that is known, which bounds the count at any rate. */
static double magnitude(const struct profile *profile)
{
	return profile ? (double)profile_total(profile) *
				 MAX(profile_about(profile)->measure.period_ns, 1)
		       : 0;
}

static int sum_check(const struct profile_sum *sum, const struct profile *profile,
		     const struct profile_info *info, const char *name, struct error *error)
{
	const struct time_range *range = &(sum->filter ?: &no_filter)->range;
	const struct measure *so_far = sum->timed.period_ns || !sum->profile
					       ? &sum->timed
					       : &profile_about(sum->profile)->measure;

	if (sum->profile && !measures_alike(so_far, &info->measure))
		return error_set(
			error, -EINVAL,
			"cannot merge unlike units: %s counts %s, and what came before it counts %s\n"
			"Report on each kind by itself.",
			name, measure_title(&info->measure), measure_title(so_far));
	if ((range->since_ns || range->until_ns) && !info->start_wall_ns)
		return error_set(error, -EINVAL,
				 "%s does not say when it was recorded\n"
				 "--since and --until need a pprof file or an agent's directory.",
				 name);
	if (magnitude(sum->profile) + magnitude(profile) >= SUM_TOTAL_MAX)
		return error_set(error, -EOVERFLOW,
				 "%s takes the total past 2^62\nCheck that its counts are real.",
				 name);
	return 0;
}

/* `info` stands for the profile's own. */
static int add_as(struct profile_sum *sum, const struct profile *profile,
		  const struct profile_info *info, const char *name, struct error *error)
{
	const struct filter *filter = sum->filter ?: &no_filter;
	int result = sum_check(sum, profile, info, name, error);
	struct profile_info *own;

	if (result)
		return result;
	if (sum->profile) {
		adopt_rate(sum, info->measure.period_ns);
		own = profile_info(sum->profile);
		/* What was said of one recording is not true of several. */
		free(own->tally);
		own->tally = NULL;
		if (own->title && (!info->title || strcmp(own->title, info->title))) {
			free(own->title);
			own->title = NULL;
		}
	} else {
		sum->profile = profile_new(&sum->options);
		own = profile_info(sum->profile);
		profile_info_copy(own, info);
		own->start_ns = own->start_wall_ns = own->duration_ns = 0;
	}
	if (info->measure.period_ns)
		sum->timed = info->measure;
	widen_span(own, info, &filter->range);
	note_services(sum, profile);
	transfer_input(sum, profile, filter);
	if (sum->observe)
		sum->observe(sum->observer, profile);
	sum->inputs++;
	sum->unfiltered += profile_total(profile);
	for (size_t i = 0; i < profile_labels_count(profile) && !sum->marks_idleness; i++)
		sum->marks_idleness = labels_find(profile_labels(profile, i), LABEL_IDLE);
	sum->overflow += profile_overflow(profile);
	return 0;
}

int sum_add(struct profile_sum *sum, const struct profile *profile, const char *name,
	    struct error *error)
{
	return add_as(sum, profile, profile_about(profile), name, error);
}

static bool holds_cpu_time(const struct measure *measure)
{
	return measure_mode(measure) == MODE_CPU || measure_mode(measure) == MODE_WALL;
}

static void make_cpu_time(struct measure *measure)
{
	*measure = mode_measure(MODE_CPU, measure->period_ns);
}

int sum_add_window(struct profile_sum *sum, const struct profile *window, const char *name,
		   struct error *error)
{
	struct profile_info info = *profile_about(window);
	bool only_windows = sum->windows++ == sum->inputs;

	if (!sum->switched_ns && holds_cpu_time(&info.measure) && holds_cpu_time(&sum->timed) &&
	    !measures_alike(&info.measure, &sum->timed) && only_windows) {
		sum->switched_ns = info.start_wall_ns;
		make_cpu_time(&profile_info(sum->profile)->measure);
		make_cpu_time(&sum->timed);
		rebuild_sum(sum, profile_about(sum->profile)->measure.period_ns);
	}
	if (sum->switched_ns && holds_cpu_time(&info.measure))
		make_cpu_time(&info.measure);
	return add_as(sum, window, &info, name, error);
}

void sum_release(struct profile_sum *sum)
{
	profile_free(sum->profile);
	sum->profile = NULL;
	vec_for_each(&sum->services, service)
		free(*service);
	vec_release(&sum->services);
}
