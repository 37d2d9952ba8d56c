#include "session/sources.h"

#include "base/clock.h"
#include "base/log.h"

#define MODE(name) (1 << MODE_##name)
#define KIND(name) (1 << EVENT_##name)

static bool always(const struct session_options *options)
{
	return true;
}

static bool names_requests(const struct session_options *options)
{
	return options->requests.names;
}

static bool counts_suspended_tasks(const struct session_options *options)
{
	return session_counts(options, MODE_WALL) && options->async && !options->event_kinds;
}

static bool watches_containers(const struct session_options *options)
{
	return options->container_count;
}

static bool polls_gil(const struct session_options *options)
{
	return options->gil_totals && !session_counts(options, MODE_GIL);
}

static bool reports_deadlocks(const struct session_options *options)
{
	return options->deadlocks;
}

static bool reports_deaths(const struct session_options *options)
{
	return options->deaths;
}

/*
 * A source is opened for any of its modes or kinds of event, or on its condition. They are called
 * in this order, so one that looks back at the history finds what those above it have put there.
 */
static const struct row {
	const struct source_ops *ops;
	unsigned int modes, event_kinds;
	bool (*condition)(const struct session_options *options);
} rows[] = {
	{ &source_gil_polled, .condition = polls_gil },
	{ &source_cpu, .modes = MODE(CPU), .event_kinds = ~0U },
	{ &source_faults, .modes = MODE(FAULTS) },
	{ &source_waits, .modes = MODE(OFFCPU) | MODE(GIL),
	  .event_kinds = KIND(WAIT) | KIND(GIL) | KIND(STALL) | KIND(REQUEST) },
	{ &source_unlock_hook, .event_kinds = KIND(WAIT) },
	{ &source_gil, .event_kinds = KIND(GIL) },
	{ &source_deadlocks, .condition = reports_deadlocks },
	{ &source_gc, .condition = always },
	{ &source_pools, .condition = session_counts_native_threads },
	{ &source_stalls, .event_kinds = KIND(STALL) },
	{ &source_tasks, .condition = counts_suspended_tasks },
	{ &source_additions, .condition = watches_containers },
	{ &source_deaths, .condition = reports_deaths },
	{ &source_requests, .event_kinds = KIND(REQUEST), .condition = names_requests },
};

_Static_assert(ARRAY_SIZE(rows) <= SOURCES_MAX, "");

#define for_each_source(sources, each)                                                             \
	for (const struct open_source *(each) = (sources)->open;                                   \
	     (each) < (sources)->open + (sources)->count; (each)++)

static bool is_wanted(const struct row *row, const struct session_options *options)
{
	for (enum mode mode = 0; mode < MODES; mode++)
		if (row->modes & 1 << mode && session_counts(options, mode))
			return true;
	return row->event_kinds & options->event_kinds ||
	       (row->condition && row->condition(options));
}

struct source_needs sources_needs(const struct session_options *options)
{
	struct source_needs needs = { .waits.period_ns = NS_PER_S / options->rate };

	if (options->event_kinds)
		needs.waits.threshold_ns = options->threshold_ns;
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++)
		if (row->ops->configure && is_wanted(row, options))
			row->ops->configure(options, &needs);
	return needs;
}

/* A run that has anything else to show goes on without it. */
static int hook_scheduler(struct source_host *host, struct error *error)
{
	const struct session_options *options = host->options;
	struct source_needs needs = sources_needs(options);

	if (!needs.scheduler)
		return 0;
	host->scheduler = offcpu_attach(host->kernel, &needs.waits, error);
	if (host->scheduler)
		return 0;
	if (mode_includes(options->mode, MODE_OFFCPU, WAIT_GIL) && !options->event_kinds)
		return -ENOTSUP;
	log_info("waits, for the GIL or anything else, and stalls will be missing: %s",
		 error->text);
	return 0;
}

int sources_open(struct sources *sources, struct source_host *host, struct error *error)
{
	const struct session_options *options = host->options;
	int err = hook_scheduler(host, error);

	for (const struct row *row = rows; !err && row < rows + ARRAY_SIZE(rows); row++) {
		struct open_source source = { .ops = row->ops };

		if (!is_wanted(row, options) || (row->ops->needs_scheduler && !host->scheduler))
			continue;
		source.state = row->ops->open(host, error);
		if (source.state)
			sources->open[sources->count++] = source;
		else
			err = -EINVAL;
	}
	if (err)
		sources_close(sources, host);
	return err;
}

void sources_close(struct sources *sources, struct source_host *host)
{
	for_each_source(sources, each)
		each->ops->close(each->state);
	sources->count = 0;
	offcpu_detach(host->scheduler);
	host->scheduler = NULL;
}

void sources_take(const struct sources *sources, struct source_record *record)
{
	for_each_source(sources, each)
		if (each->ops->inspect)
			each->ops->inspect(each->state, record);
	for_each_source(sources, each)
		if (each->ops->triggers & 1 << record->raw->trigger)
			each->ops->take(each->state, record);
}

void sources_inspect_walk(const struct sources *sources, struct source_record *record)
{
	for_each_source(sources, each)
		if (each->ops->inspect_walk)
			each->ops->inspect_walk(each->state, record);
}

void sources_observe(const struct sources *sources, const struct sample *sample)
{
	for_each_source(sources, each)
		if (each->ops->observe)
			each->ops->observe(each->state, sample);
}

void sources_process_started(const struct sources *sources, struct instance *instance)
{
	for_each_source(sources, each)
		if (each->ops->process_started)
			each->ops->process_started(each->state, instance);
}

void sources_process_ended(const struct sources *sources, struct instance *instance)
{
	for_each_source(sources, each)
		if (each->ops->process_ended)
			each->ops->process_ended(each->state, instance);
}

void sources_before_drain(const struct sources *sources, enum flush why)
{
	for_each_source(sources, each)
		if (each->ops->before_drain)
			each->ops->before_drain(each->state, why);
}

bool sources_after_drain(const struct sources *sources, enum flush why, bool may_retry)
{
	for_each_source(sources, each)
		if (each->ops->after_drain && !each->ops->after_drain(each->state, why) &&
		    may_retry)
			return false;
	return true;
}

void sources_totals(const struct sources *sources, struct event_totals *totals)
{
	for_each_source(sources, each)
		if (each->ops->totals)
			each->ops->totals(each->state, totals);
}
