/*
 * The collector: where [gc] goes in a stack, and how long each collection takes. Samples time a
 * collection where they can, and a watchpoint otherwise.
 */
#include "base/clock.h"
#include "bpf/abi/ticks.h"
#include "source/gc/sampled.h"
#include "source/gc/watched.h"
#include "source/source.h"

/* With fewer samples in the shortest event, collections are timed by watchpoints. */
#define SAMPLES_TO_TIME 5

struct gc {
	struct source_host *host;
	struct gc_watched *watched;
	struct gc_sampled *sampled;  /* if samples are to time collections */
	struct event_totals earlier; /* of the time before the run */
};

static bool samples_suffice(const struct session_options *options)
{
	return options->sampled_gc &&
	       options->threshold_ns >= SAMPLES_TO_TIME * NS_PER_S / options->rate;
}

static void gc_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->prompt_processes |= session_reports(options, EVENT_GC);
	if (samples_suffice(options))
		needs->walk_options |= WALK_GC_TOTALS;
}

static void on_collection(void *context, const struct thread_event *event)
{
	struct gc *gc = context;

	if (!gc_watched_has_timed(gc->watched, event))
		gc->host->emit_event(gc->host, event);
}

static void on_thread_unknown(void *context, const struct process *process)
{
	gc_watched_stop_guessing(((struct gc *)context)->watched, process);
}

static void *gc_open(struct source_host *host, struct error *error)
{
	const struct session_options *options = host->options;
	uint64_t threshold_ns = session_reports(options, EVENT_GC) ? options->threshold_ns : 0;
	struct gc *gc = xmemdup(&(struct gc){ .host = host }, sizeof(*gc));
	const struct instance *instance;

	/* A thread that is kept from its CPU has samples only if the scheduler is hooked. */
	if (samples_suffice(options) && host->scheduler)
		gc->sampled = gc_sampled_new(&(struct gc_sampled_options){
			threshold_ns, drifting_period_max(host->period_ns), gc, on_collection,
			on_thread_unknown });
	gc->watched = gc_watched_new(host->kernel, host->loop, threshold_ns,
				     threshold_ns && !gc->sampled);
	table_for_each(tracker_instances(host->tracker), instance)
		if (!instance->process.problem)
			gc_watched_add(gc->watched, instance);
	return gc;
}

static void gc_close(void *source)
{
	struct gc *gc = source;

	gc_watched_free(gc->watched);
	gc_sampled_free(gc->sampled);
	free(gc);
}

static bool has_sizes(const struct instance *instance)
{
	return instance->interpreter->layout.latency.stats_sequence;
}

static uint32_t leaf_instruction(const struct raw_sample *raw)
{
	for (uint32_t at = 0; at < raw->length; at++)
		if (WORD_TAG(raw->words[at]) == WORD_CODE)
			return (uint32_t)raw->words[at];
	return 0;
}

/* Returns whether its thread only has the GIL, which a finalizer has let go of. */
static bool note_sample(struct gc *gc, const struct source_record *record)
{
	const struct raw_sample *raw = record->raw;
	struct gc_observation observation = {
		.sample = &record->sample,
		.since_ns = raw->time_ns - MAX(record->details[DETAIL_QUEUED_NS], 0) -
			    MAX(record->details[DETAIL_BLOCKED_NS], 0),
		.interpreter = raw->interpreter,
		.has_sizes = has_sizes(record->instance),
		.running = raw->flags & SAMPLE_GC_RUNNING,
		.guessed = raw->flags & SAMPLE_GC_GUESSED,
		.instruction = leaf_instruction(raw),
	};
	struct gc_reading unused;

	if (gc_readings_of(raw, &observation.reading, &unused))
		gc_sampled_note(gc->sampled, &observation);
	return gc_sampled_is_bystander(gc->sampled, &observation);
}

static void strip_marker(struct sample *sample)
{
	struct stack *stack = &sample->stack;
	size_t kept = 0;

	sample->collecting = false;
	for (size_t at = 0; at < stack->depth; at++)
		if (stack->frames[at]->marker != MARKER_COLLECTOR)
			stack->frames[kept++] = stack->frames[at];
	stack->depth = kept;
}

static void gc_inspect(void *source, struct source_record *record)
{
	struct gc *gc = source;
	bool bystander = gc->sampled && note_sample(gc, record);

	if (record->sample.stack.depth &&
	    (!gc_watched_confirms(gc->watched, record->instance, record->raw) || bystander))
		strip_marker(&record->sample);
}

static void gc_take(void *source, const struct source_record *record)
{
	struct thread_event event = event_ending(EVENT_GC, &record->sample, record->sample.time_ns,
						 record->details[DETAIL_GC_NS]);
	struct gc_reading after, before;
	struct gc *gc = source;

	gc_readings_of(record->raw, &after, &before);
	event.collection = collection_between(&before, &after, has_sizes(record->instance));
	event.collection.interpreter = record->raw->interpreter;
	gc->host->emit_event(gc->host, &event);
}

static void gc_process_started(void *source, struct instance *instance)
{
	gc_watched_add(((struct gc *)source)->watched, instance);
}

static void gc_process_ended(void *source, struct instance *instance)
{
	struct gc *gc = source;

	if (gc->sampled)
		gc_sampled_finish(gc->sampled, &instance->process);
	gc_watched_remove(gc->watched, instance);
}

static void gc_before_drain(void *source, enum flush why)
{
	struct gc *gc = source;

	if (why == FLUSH_START)
		gc_watched_totals(gc->watched, &gc->earlier);
	if (why == FLUSH_END)
		gc_watched_disarm(gc->watched);
}

static bool gc_after_drain(void *source, enum flush why)
{
	struct gc *gc = source;

	if (why == FLUSH_TICK)
		gc_watched_poll(gc->watched, gc->host->counters.sleeps);
	if (why == FLUSH_END && gc->sampled)
		gc_sampled_finish(gc->sampled, NULL);
	return true;
}

static void gc_totals(const void *source, struct event_totals *totals)
{
	const struct gc *gc = source;

	gc_watched_totals(gc->watched, totals);
	totals->collections -= gc->earlier.collections;
	totals->collecting_ns -= gc->earlier.collecting_ns;
}

const struct source_ops source_gc = {
	.triggers = 1 << TRIGGER_GC,
	.configure = gc_configure,
	.open = gc_open,
	.close = gc_close,
	.inspect = gc_inspect,
	.take = gc_take,
	.process_started = gc_process_started,
	.process_ended = gc_process_ended,
	.before_drain = gc_before_drain,
	.after_drain = gc_after_drain,
	.totals = gc_totals,
};
