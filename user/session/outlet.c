#include "session/outlet.h"

#include "base/clock.h"

static void emit_sample(struct source_host *host, const struct sample *sample)
{
	struct outlet *outlet = (struct outlet *)host;
	enum mode mode =
		measure_mode(sample->measure); /* MODES if only its own option asks for it */

	if (!sample->stack.depth || sample->time_ns < host->start_ns ||
	    sample->time_ns > host->end_ns)
		return;
	if (host->history)
		history_add(host->history, sample);
	if (outlet->sources)
		sources_observe(outlet->sources, sample);
	if (!sample->count || (host->options->gil_only && !sample->holds_gil) ||
	    (host->options->no_idle && sample->idle) ||
	    (mode != MODES && !session_takes(host->options, mode, sample->wait)))
		return;
	outlet->samples_emitted +=
		sample->measure->unit == UNIT_PERIODS ? (int64_t)sample->count : 1;
	if (outlet->hooks.sample)
		outlet->hooks.sample(outlet->hooks.context, sample);
}

/* Only the part that lies within the run is reported, so that nothing is longer than that. */
static void emit_event(struct source_host *host, const struct thread_event *whole)
{
	uint64_t end_ns = MIN(whole->time_ns + whole->duration_ns, host->end_ns);
	struct outlet *outlet = (struct outlet *)host;
	struct thread_event event = *whole;

	event.time_ns = MAX(whole->time_ns, host->start_ns);
	if (end_ns < event.time_ns)
		return;
	event.duration_ns = end_ns - event.time_ns;
	if (event.duration_ns < MIN(whole->duration_ns, host->options->threshold_ns))
		return;
	event.unfinished |= end_ns < whole->time_ns + whole->duration_ns;
	event.explained_ns = MIN(event.explained_ns, event.duration_ns);
	if (host->history && !event.idle)
		history_add_event(host->history, &event);
	if (outlet->hooks.event)
		outlet->hooks.event(outlet->hooks.context, &event);
}

static void emit_total(struct source_host *host, const struct sample *sample)
{
	struct outlet *outlet = (struct outlet *)host;

	if (outlet->hooks.sample)
		outlet->hooks.sample(outlet->hooks.context, sample);
}

static void inspect_walk(struct source_host *host, struct source_record *record)
{
	const struct outlet *outlet = (struct outlet *)host;

	if (outlet->sources)
		sources_inspect_walk(outlet->sources, record);
}

void outlet_init(struct outlet *outlet, const struct session_options *options,
		 const struct session_hooks *hooks)
{
	*outlet = (struct outlet){
		.host = {
			.options = options,
			.period_ns = NS_PER_S / options->rate,
			.cgroup_fd = -1,
			.now = clock_now,
			.inspect_walk = inspect_walk,
			.emit_sample = emit_sample,
			.emit_event = emit_event,
			.emit_total = emit_total,
		},
		.hooks = *hooks,
	};
}
