#include "source/stalls/blame.h"

#include "aggregate/consensus.h"
#include "base/text.h"
#include "source/holder.h"
#include "source/stalls/loop.h"

static struct history_query span_of(const struct thread_event *event)
{
	return (struct history_query){ event->process->pid, event->tid, event->time_ns,
				       event->time_ns + event->duration_ns };
}

static bool is_within(const struct history_sample *sample, const void *stall)
{
	struct history_query span = span_of(stall);

	return sample->start_ns >= span.start_ns && sample->start_ns < span.end_ns &&
	       sample->end_ns > span.start_ns && sample->end_ns <= span.end_ns;
}

/* A loop may stop and be run again, and what lies between is no stall: take its longest run. */
static void narrow_to_loop(struct thread_event *stall, history_sample_list *samples,
			   const struct loop *loop)
{
	uint64_t from = stall->time_ns, end = stall->time_ns + stall->duration_ns;
	bool seen = false;

	stall->duration_ns = 0;
	for (size_t at = 0; at <= samples->count; at++) {
		const struct history_sample *next =
			at < samples->count ? &samples->items[at] : NULL;
		uint64_t until = next ? MAX(from, next->start_ns) : end;

		if (next && loop_is_busy(loop, next)) {
			seen = true;
			continue;
		}
		if (seen && until - from > stall->duration_ns) {
			stall->time_ns = from;
			stall->duration_ns = until - from;
		}
		from = next ? next->end_ns : end;
		seen = false;
	}
	history_samples_filter(samples, is_within, stall);
}

/* Being kept from a CPU only draws out whatever the loop was doing. Returns that time. */
static uint64_t choose_reason(struct thread_event *stall, const history_sample_list *samples)
{
	uint64_t weights[WAIT_REASONS] = { 0 }, queued = 0;

	vec_for_each(samples, sample)
		*(wait_is_imposed(sample->stack->wait) ? &queued : &weights[sample->stack->wait]) +=
			sample->weight_ns;
	for (enum wait_reason reason = 0; reason < WAIT_REASONS; reason++)
		if (weights[reason] > weights[stall->reason])
			stall->reason = reason;
	return queued;
}

static bool has_reason(const struct history_sample *sample, const void *context)
{
	const struct thread_event *stall = context;
	enum wait_reason reason = sample->stack->wait;

	return reason == stall->reason || (wait_is_imposed(reason) && stall->reason == WAIT_NONE);
}

static const char *common_peer(const history_sample_list *samples)
{
	const char *peer = samples->items[0].stack->peer;

	vec_for_each(samples, sample)
		if (!text_same(sample->stack->peer, peer))
			return NULL;
	return peer;
}

static bool blame(const struct history *history, struct thread_event *stall,
		  history_sample_list *samples, uint64_t threshold_ns)
{
	uint64_t queued = choose_reason(stall, samples);
	struct history_query span = span_of(stall);

	history_samples_filter(samples, has_reason, stall);
	if (!samples->count || stall->duration_ns < MAX(threshold_ns, queued + threshold_ns / 4))
		return false;
	if (stall->reason == WAIT_GIL)
		stall->holder = gil_holder_find(history, stall, samples->items[0].interpreter);
	stall->peer = common_peer(samples);
	stall->stack = samples_consensus(samples);
	stall->explained_ns = history_reported_ns(history, &span);
	return true;
}

enum gap_verdict gap_blame(const struct history *history, struct thread_event *gap,
			   uint64_t threshold_ns)
{
	struct history_query span = span_of(gap);
	const struct stack poll = gap->stack;
	history_sample_list samples;
	struct loop loop;
	bool stalled;

	if (!loop_recognise(&loop, span.pid, &poll))
		return GAP_NO_STALL;
	samples = history_select(history, &span);
	if (!samples.count)
		return gap->unfinished ? GAP_NO_STALL : GAP_UNREADABLE;
	narrow_to_loop(gap, &samples, &loop);
	stalled = blame(history, gap, &samples, threshold_ns);
	vec_release(&samples);
	return stalled ? GAP_STALL : GAP_NO_STALL;
}
