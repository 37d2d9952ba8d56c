/* Makes samples and pauses of what the kernel sends. */
#include <string.h>

#include "source/gc_sampled.h"
#include "source/gc_watchpoint.h"
#include "source/state.h"

#define ABSENT (-1)

struct details {
	int64_t values[DETAILS];
};

static bool details_read(const struct raw_sample *raw, struct details *details)
{
	uint32_t at = raw->length;

	memset(details, ABSENT, sizeof(*details));
	for (; at && WORD_TAG(raw->words[at - 1]) == WORD_DETAIL; at--) {
		uint64_t value = WORD_VALUE(raw->words[at - 1]), key = value >> DETAIL_BITS;

		if (key < DETAILS)
			details->values[key] = (int64_t)(value & DETAIL_MAX);
	}
	return at < raw->length;
}

static bool is_wanted(const struct session_options *options, const struct sample *sample)
{
	if (options->gil_only && !sample->holds_gil)
		return false;
	return sample_in_mode(sample, options->mode) ||
	       (options->gil_waits && sample->wait == WAIT_GIL);
}

uint64_t latency_hand_over(struct latency *latency, struct sample sample)
{
	const struct session_hooks *hooks = latency->hooks;
	size_t depth = sample.stack.depth;

	if (!sample.count || !depth || !is_wanted(latency->options, &sample))
		return 0;
	if (sample.wait) {
		sample.collecting = false;
		vec_reserve(&latency->frames, depth + 1);
		latency->frames.items[0] = wait_frame(sample.wait);
		memcpy(latency->frames.items + 1, sample.stack.frames, depth * sizeof(void *));
		sample.stack = (struct stack){ latency->frames.items, depth + 1 };
	}
	if (hooks->sample)
		hooks->sample(hooks->context, &sample);
	return sample.count;
}

static uint64_t pay_part(struct latency *latency, const struct wait *wait, enum wait_reason reason,
			 uint64_t start_ns, uint64_t end_ns)
{
	struct sample sample = wait->sample;
	uint64_t period = latency->period_ns;

	start_ns = MAX(start_ns, latency->attached_ns);
	end_ns = MIN(end_ns, latency->detached_ns);
	if (start_ns >= end_ns)
		return 0;
	sample.time_ns = end_ns;
	sample.count = end_ns / period - start_ns / period;
	sample.wait = reason;
	sample.holds_gil = wait->holds_gil;
	if (latency->pauses)
		pauses_note(latency->pauses,
			    &(struct glimpse){
				    .pid = sample.process->pid,
				    .tid = sample.tid,
				    .start_ns = start_ns,
				    .end_ns = end_ns,
				    .weight_ns = MAX(sample.count * period, end_ns - start_ns),
				    .reason = reason,
				    .interpreter = wait->interpreter,
				    .holds_gil = wait->holds_gil,
				    .idle = reason != WAIT_RUN_QUEUE &&
					    blockage_is_idle(&wait->blockage, &sample.stack),
				    .stack = sample.stack,
			    });
	return latency_hand_over(latency, sample);
}

uint64_t latency_pay(struct latency *latency, const struct wait *wait, uint64_t paid_ns)
{
	enum wait_reason reason = blockage_reason(&wait->blockage, &wait->sample.stack);
	uint64_t count =
		pay_part(latency, wait, reason, MAX(wait->start_ns, paid_ns), wait->woken_ns);

	return count +
	       pay_part(latency, wait, WAIT_RUN_QUEUE, MAX(wait->woken_ns, paid_ns), wait->end_ns);
}

static struct pause pause_ending(enum event_kind kind, const struct sample *sample, uint64_t end_ns,
				 uint64_t duration_ns)
{
	return (struct pause){
		.kind = kind,
		.time_ns = end_ns - duration_ns,
		.duration_ns = duration_ns,
		.stack = sample->stack,
		.labels = sample->labels,
		.process = sample->process,
		.tid = sample->tid,
	};
}

/* The time in the run queue is a pause of its own if it is long, and else part of the wait. */
void latency_report(struct latency *latency, const struct wait *wait)
{
	const struct session_options *options = latency->options;
	uint64_t threshold = options->pause_threshold_ns, queued = wait->end_ns - wait->woken_ns;
	uint64_t end_ns = queued < threshold ? wait->end_ns : wait->woken_ns;
	struct pause pause =
		pause_ending(EVENT_WAIT, &wait->sample, end_ns, end_ns - wait->start_ns);

	if (!latency->pauses || !(options->pause_kinds & 1 << EVENT_WAIT) ||
	    wait->blockage.flags & WAITED_FOR_GIL || !pause.stack.depth)
		return;
	pause.unfinished = wait->unfinished;
	if (pause.duration_ns >= threshold) {
		pause.reason = blockage_reason(&wait->blockage, &pause.stack);
		pause.idle = blockage_is_idle(&wait->blockage, &pause.stack);
		if (!pause.idle || options->idle_pauses)
			pauses_report(latency->pauses, &pause);
	}
	if (queued >= threshold) {
		pause.time_ns = wait->woken_ns;
		pause.duration_ns = queued;
		pause.reason = WAIT_RUN_QUEUE;
		pause.idle = false;
		pauses_report(latency->pauses, &pause);
	}
}

static void take_wait(struct latency *latency, const struct raw_sample *raw,
		      const struct sample *sample, const int64_t *details)
{
	struct wait wait = {
		.sample = *sample,
		.blockage = { details[DETAIL_SYSCALL], details[DETAIL_WAIT],
			      MAX(details[DETAIL_FILE_MODE], 0) },
		.end_ns = raw->time_ns,
		.woken_ns = raw->time_ns - details[DETAIL_QUEUED_NS],
		.start_ns = raw->time_ns - details[DETAIL_QUEUED_NS] - details[DETAIL_BLOCKED_NS],
		.interpreter = raw->interpreter,
		.holds_gil = raw->flags & SAMPLE_HOLDS_GIL,
	};
	bool unseen = wait.blockage.flags & WAITED_SINCE_BEFORE;
	struct payment paid = payment_take(latency, sample->tid, unseen ? 0 : wait.start_ns);

	if (unseen)
		wait.start_ns = MIN(latency_horizon(latency, raw->pid), wait.woken_ns);
	if (sample->stack.depth)
		latency->surplus +=
			(int64_t)latency_pay(latency, &wait, paid.until_ns) - raw->count;
	if (!paid.reported)
		latency_report(latency, &wait);
	if (latency->pauses && details[DETAIL_GIL_SO_FAR_NS] != ABSENT) {
		struct pause pause = pause_ending(EVENT_GIL, sample, raw->time_ns,
						  details[DETAIL_GIL_SO_FAR_NS]);

		pause.reason = WAIT_GIL;
		pauses_open_gil(latency->pauses, &pause, raw->interpreter);
	}
}

static bool has_gc_sizes(const struct instance *instance)
{
	return instance->interpreter->layout.latency.stats_sequence;
}

static void take_pause(struct latency *latency, const struct instance *instance,
		       const struct raw_sample *raw, const struct sample *sample,
		       const int64_t *details)
{
	uint64_t now = raw->time_ns;
	struct gc_reading after, before;
	struct pause pause;

	if (details[DETAIL_GIL_NS] != ABSENT) {
		pauses_close_gil(latency->pauses, sample->tid, now - details[DETAIL_GIL_NS], now);
	} else if (details[DETAIL_UNPOLLED_NS] != ABSENT) {
		pause = pause_ending(EVENT_STALL, sample, now, details[DETAIL_UNPOLLED_NS]);
		pauses_judge_gap(latency->pauses, &pause);
	} else if (details[DETAIL_GC_NS] != ABSENT) {
		pause = pause_ending(EVENT_GC, sample, now, details[DETAIL_GC_NS]);
		gc_readings_of(raw, &after, &before);
		pause.collection = collection_between(&before, &after, has_gc_sizes(instance));
		pause.collection.interpreter = raw->interpreter;
		pauses_report(latency->pauses, &pause);
	}
}

static void take_running(struct latency *latency, const struct raw_sample *raw,
			 const struct sample *sample)
{
	if (latency->pauses)
		pauses_note(latency->pauses,
			    &(struct glimpse){
				    .pid = sample->process->pid,
				    .tid = sample->tid,
				    .start_ns = raw->time_ns,
				    .end_ns = raw->time_ns,
				    .weight_ns = sample->count * latency->period_ns,
				    .interpreter = raw->interpreter,
				    .holds_gil = sample->holds_gil,
				    .stack = sample->stack,
			    });
	if (!sample->stack.depth)
		return;
	if (raw->time_ns >= latency->attached_ns && raw->time_ns <= latency->detached_ns)
		latency->surplus += (int64_t)latency_hand_over(latency, *sample);
	latency->surplus -= raw->count;
}

static uint32_t leaf_instruction(const struct raw_sample *raw)
{
	for (uint32_t at = 0; at < raw->length; at++)
		if (WORD_TAG(raw->words[at]) == WORD_CODE)
			return (uint32_t)raw->words[at];
	return 0;
}

static void sight_collector(struct latency *latency, const struct instance *instance,
			    const struct raw_sample *raw, const struct sample *sample,
			    const int64_t *details)
{
	struct gc_sighting sighting = {
		.sample = sample,
		.since_ns = raw->time_ns - MAX(details[DETAIL_QUEUED_NS], 0) -
			    MAX(details[DETAIL_BLOCKED_NS], 0),
		.interpreter = raw->interpreter,
		.has_sizes = has_gc_sizes(instance),
		.running = raw->flags & SAMPLE_GC_RUNNING,
		.guessed = raw->flags & SAMPLE_GC_GUESSED,
		.instruction = leaf_instruction(raw),
	};
	struct gc_reading unused;

	if (gc_readings_of(raw, &sighting.reading, &unused))
		collections_note(latency->collections, &sighting);
}

static void strip_collector(struct sample *sample)
{
	struct stack *stack = &sample->stack;
	size_t kept = 0;

	sample->collecting = false;
	for (size_t at = 0; at < stack->depth; at++)
		if (stack->frames[at] != &frame_collector)
			stack->frames[kept++] = stack->frames[at];
	stack->depth = kept;
}

void latency_take(struct latency *latency, const struct instance *instance,
		  const struct raw_sample *raw, const struct sample *resolved)
{
	struct sample sample = *resolved;
	struct details details;
	bool detailed = details_read(raw, &details);

	if (latency->collections)
		sight_collector(latency, instance, raw, &sample, details.values);
	if (sample.stack.depth && latency->collectors &&
	    !collectors_vouch(latency->collectors, instance, raw))
		strip_collector(&sample);
	if (!detailed)
		take_running(latency, raw, &sample);
	else if (details.values[DETAIL_QUEUED_NS] != ABSENT)
		take_wait(latency, raw, &sample, details.values);
	else if (latency->pauses)
		take_pause(latency, instance, raw, &sample, details.values);
}
