#include "aggregate/history.h"

#include <string.h>

#include "aggregate/serial_cache.h"
#include "aggregate/stack_store.h"
#include "base/clock.h"

#define EVENTS_KEPT 256

/* Samples come from several CPUs, and so only roughly in order. */
#define DISORDER_NS (5 * NS_PER_MS)

struct history {
	struct history_options options;
	struct stack_store *stacks;
	history_sample_list samples;
	uint64_t first_position, complete_since_ns;

	struct history_query events[EVENTS_KEPT];
	size_t events_added;
};

struct history *history_new(const struct history_options *options)
{
	struct history *history = xcalloc(1, sizeof(*history));

	history->options = *options;
	if (!options->samples_max || options->samples_max > HISTORY_SAMPLES_MAX)
		history->options.samples_max = HISTORY_SAMPLES_MAX;
	history->stacks = stack_store_new();
	return history;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	stack_store_free(history->stacks);
	vec_release(&history->samples);
	free(history);
}

static void evict(struct history *history, size_t count)
{
	const struct history_options *options = &history->options;
	history_sample_list *samples = &history->samples;

	for (size_t at = 0; at < count; at++, history->first_position++) {
		history->complete_since_ns =
			MAX(history->complete_since_ns, samples->items[at].end_ns);
		if (options->evicted)
			options->evicted(options->context, &samples->items[at],
					 history->first_position);
	}
	samples->count -= count;
	memmove(samples->items, samples->items + count, samples->count * sizeof(*samples->items));
	vec_for_each(samples, sample)
		stack_store_keep(sample->stack);
	stack_store_sweep(history->stacks);
}

/* Many samples go at once, so that the cost of the sweep is spread over those that follow. */
static void make_room(struct history *history, uint64_t now_ns)
{
	const history_sample_list *samples = &history->samples;
	uint64_t span_ns = history->options.span_ns;
	size_t old = 0;

	if (span_ns && samples->count &&
	    samples->items[0].end_ns + span_ns + span_ns / 4 < now_ns) {
		while (old < samples->count && samples->items[old].end_ns + span_ns < now_ns)
			old++;
		evict(history, old);
	}
	if (samples->count == history->options.samples_max)
		evict(history, samples->count / 4 + 1);
	if (stack_store_size(history->stacks) > HISTORY_BYTES_MAX)
		while (stack_store_size(history->stacks) > HISTORY_BYTES_MAX / 4 * 3)
			evict(history, (samples->count + 3) / 4);
}

void history_add(struct history *history, const struct sample *sample)
{
	if (!sample->stack.depth)
		return;
	make_room(history, sample->time_ns);
	vec_push(&history->samples, (struct history_sample){
					    .start_ns = sample->time_ns - sample->wait_ns,
					    .end_ns = sample->time_ns,
					    .weight_ns = MAX(sample_ns(sample), sample->wait_ns),
					    .stack = stack_store_put(history->stacks, sample),
					    .count = MIN(sample->count, UINT32_MAX),
					    .pid = sample->process->pid,
					    .tid = sample->tid,
					    .interpreter = sample->interpreter,
					    .mode = measure_mode(sample->measure),
					    .holds_gil = sample->holds_gil,
					    .idle = sample->idle,
				    });
}

uint64_t history_position(const struct history *history)
{
	return history->first_position + history->samples.count;
}

uint64_t history_complete_since(const struct history *history)
{
	return history->complete_since_ns;
}

/* False if none of it lies in the span. */
static bool sample_cut(struct history_sample *sample, const struct history_query *query)
{
	uint64_t start = MAX(sample->start_ns, query->start_ns);
	uint64_t end = MIN(sample->end_ns, query->end_ns);
	uint64_t length = sample->end_ns - sample->start_ns;

	if (start > end || (length && start == end))
		return false;
	if (length)
		sample->weight_ns = (double)sample->weight_ns * (double)(end - start) / length;
	sample->start_ns = start;
	sample->end_ns = end;
	return true;
}

static int by_end(const void *a, const void *b)
{
	const struct history_sample *one = a, *other = b;

	return (one->end_ns > other->end_ns) - (one->end_ns < other->end_ns);
}

history_sample_list history_select(const struct history *history, const struct history_query *query)
{
	history_sample_list found = { 0 };

	for (size_t at = history->samples.count; at; at--) {
		struct history_sample sample = history->samples.items[at - 1];

		/* A wait may have ended long before its thread ran again and told of it. */
		if (sample.end_ns + DISORDER_NS < query->start_ns && sample.mode == MODE_CPU)
			break;
		if (sample.pid == query->pid && (!query->tid || sample.tid == query->tid) &&
		    sample.weight_ns && sample_cut(&sample, query))
			vec_push(&found, sample);
	}
	vec_sort(&found, by_end);
	return found;
}

void history_samples_filter(history_sample_list *samples, history_test_fn *test,
			    const void *context)
{
	size_t kept = 0;

	vec_for_each(samples, sample)
		if (test(sample, context))
			samples->items[kept++] = *sample;
	samples->count = kept;
}

uint32_t history_sample_add_to(const struct history_sample *sample, struct profile *profile)
{
	return profile_add(profile, &(struct sample){ .time_ns = sample->end_ns,
						      .count = sample->count,
						      .stack = sample->stack->stack,
						      .labels = sample->stack->labels,
						      .wait = sample->stack->wait,
						      .idle = sample->idle });
}

void history_fill(const struct history *history, uint64_t position, history_test_fn *test,
		  const void *context, struct profile *profile)
{
	size_t first = position - MIN(position, history->first_position);
	struct serial_cache by_idleness[2] = { 0 };

	for (size_t at = first; at < history->samples.count; at++) {
		const struct history_sample *sample = &history->samples.items[at];
		struct serial_cache *entries = &by_idleness[sample->idle];
		serial_t id = sample->stack->id;
		uintptr_t entry;

		if (!sample->count || !test(sample, context))
			continue;
		if (serial_cache_find(entries, id, &entry))
			profile_add_tick(profile, &(struct profile_tick){ sample->end_ns, entry,
									  .count = sample->count });
		else
			serial_cache_put(entries, &id, history_sample_add_to(sample, profile));
	}
	serial_cache_release(&by_idleness[false]);
	serial_cache_release(&by_idleness[true]);
}

void history_add_event(struct history *history, const struct thread_event *event)
{
	history->events[history->events_added++ % EVENTS_KEPT] =
		(struct history_query){ event->process->pid, event->tid, event->time_ns,
					event->time_ns + event->duration_ns };
}

uint64_t history_reported_ns(const struct history *history, const struct history_query *query)
{
	uint64_t total = 0;

	for (size_t at = 0; at < EVENTS_KEPT; at++) {
		const struct history_query *event = &history->events[at];
		uint64_t start = MAX(event->start_ns, query->start_ns);
		uint64_t end = MIN(event->end_ns, query->end_ns);

		total += event->tid == query->tid && start < end ? end - start : 0;
	}
	return MIN(total, query->end_ns - query->start_ns);
}
