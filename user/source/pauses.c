#include "source/pauses.h"

#include "base/clock.h"
#include "model/stack.h"
#include "source/loop.h"

#define SPANS_KEPT 256

/* A thread that has woken and not slept again for this long has the GIL. */
#define GIL_TAKEN_NS (2 * NS_PER_MS)

struct gil_wait {
	struct pause pause; /* it owns the stack */
	struct labels labels;
	uint32_t interpreter;
};

struct pauses {
	struct pauses_options options;
	struct recent *recent;
	VEC(struct gil_wait) gil_waits;

	/* Of the last pauses, so that a stall can say how much of it they cover. */
	struct span {
		int tid;
		uint64_t start_ns, end_ns;
	} spans[SPANS_KEPT];
	size_t reported;
};

struct pauses *pauses_new(const struct pauses_options *options)
{
	struct pauses *pauses = xcalloc(1, sizeof(*pauses));

	pauses->options = *options;
	pauses->recent = recent_new();
	return pauses;
}

static void gil_wait_remove(struct pauses *pauses, struct gil_wait *wait)
{
	stack_release(&wait->pause.stack);
	labels_release(&wait->labels);
	*wait = pauses->gil_waits.items[--pauses->gil_waits.count];
}

void pauses_free(struct pauses *pauses)
{
	if (!pauses)
		return;
	while (pauses->gil_waits.count)
		gil_wait_remove(pauses, pauses->gil_waits.items);
	vec_release(&pauses->gil_waits);
	recent_free(pauses->recent);
	free(pauses);
}

void pauses_note(struct pauses *pauses, const struct glimpse *glimpse)
{
	if (pauses->options.explains)
		recent_add(pauses->recent, glimpse);
}

void pauses_report(struct pauses *pauses, const struct pause *pause)
{
	if (!pause->idle)
		pauses->spans[pauses->reported++ % SPANS_KEPT] =
			(struct span){ pause->tid, pause->time_ns,
				       pause->time_ns + pause->duration_ns };
	pauses->options.hook(pauses->options.context, pause);
}

static bool is_rival(const struct glimpse *glimpse, const void *waiter)
{
	const struct glimpse *own = waiter;

	return glimpse->tid != own->tid && glimpse->reason != WAIT_GIL &&
	       (glimpse->interpreter == own->interpreter || own->interpreter == UINT32_MAX);
}

static bool is_of_thread(const struct glimpse *glimpse, const void *tid)
{
	return glimpse->tid == *(const int *)tid;
}

static int busiest_thread(const glimpse_list *glimpses)
{
	uint64_t most = 0;
	int busiest = 0;

	vec_for_each(glimpses, candidate) {
		uint64_t weight = 0;

		if (candidate->tid == busiest)
			continue;
		vec_for_each(glimpses, glimpse)
			weight += glimpse->tid == candidate->tid ? glimpse->weight_ns : 0;
		if (weight > most) {
			most = weight;
			busiest = candidate->tid;
		}
	}
	return busiest;
}

/* Interpreters may share a GIL, so if none of the waiter's own was seen with one, any will do. */
static void find_holder(const struct pauses *pauses, struct pause *pause, uint32_t interpreter)
{
	struct recent_query query = { pause->process->pid, 0, pause->time_ns,
				      pause->time_ns + pause->duration_ns };
	struct glimpse waiter = { .tid = pause->tid, .interpreter = interpreter };

	for (int tries = 0; !pause->holder.tid && tries < 2; tries++) {
		glimpse_list holders = recent_select(pauses->recent, &query);

		glimpses_filter(&holders, is_rival, &waiter);
		pause->holder.tid = busiest_thread(&holders);
		glimpses_filter(&holders, is_of_thread, &pause->holder.tid);
		pause->holder.stack = glimpses_consensus(&holders);
		glimpses_release(&holders);
		waiter.interpreter = UINT32_MAX;
	}
}

static void gil_wait_close(struct pauses *pauses, struct gil_wait *wait, uint64_t end_ns)
{
	struct pause *pause = &wait->pause;

	pause->duration_ns = MAX(pause->time_ns + pause->duration_ns, end_ns) - pause->time_ns;
	pause->labels = &wait->labels;
	find_holder(pauses, pause, wait->interpreter);
	pauses_report(pauses, pause);
	stack_release(&pause->holder.stack);
	gil_wait_remove(pauses, wait);
}

static struct gil_wait *gil_wait_find(const struct pauses *pauses, int tid)
{
	vec_for_each(&pauses->gil_waits, wait)
		if (wait->pause.tid == tid)
			return wait;
	return NULL;
}

void pauses_open_gil(struct pauses *pauses, const struct pause *pause, uint32_t interpreter)
{
	struct gil_wait wait = { *pause, .interpreter = interpreter };
	struct gil_wait *earlier = gil_wait_find(pauses, pause->tid);

	/* Its end was lost. */
	if (earlier)
		gil_wait_close(pauses, earlier, 0);
	wait.pause.stack = stack_copy(&pause->stack);
	labels_set_all(&wait.labels, pause->labels);
	vec_push(&pauses->gil_waits, wait);
}

void pauses_close_gil(struct pauses *pauses, int tid, uint64_t start_ns, uint64_t end_ns)
{
	struct gil_wait *wait = gil_wait_find(pauses, tid);

	if (wait && wait->pause.time_ns == start_ns)
		gil_wait_close(pauses, wait, end_ns);
}

bool pauses_have_open_gil(const struct pauses *pauses)
{
	return pauses->gil_waits.count;
}

void pauses_review_gil(struct pauses *pauses, const thread_wait_list *threads, uint64_t now_ns,
		       bool ending)
{
	for (size_t at = pauses->gil_waits.count; at; at--) {
		struct gil_wait *wait = &pauses->gil_waits.items[at - 1];
		const struct thread_wait *thread = offcpu_find(threads, wait->pause.tid);
		bool same = thread && thread->gil_since_ns == wait->pause.time_ns;

		if (same && !thread->since_ns && thread->gil_until_ns + GIL_TAKEN_NS < now_ns) {
			gil_wait_close(pauses, wait, thread->gil_until_ns);
		} else if (ending) {
			wait->pause.unfinished = true;
			gil_wait_close(pauses, wait, same ? now_ns : 0);
		}
	}
}

void pauses_forget(struct pauses *pauses, const struct process *process)
{
	for (size_t at = pauses->gil_waits.count; at; at--)
		if (pauses->gil_waits.items[at - 1].pause.process == process)
			gil_wait_close(pauses, &pauses->gil_waits.items[at - 1], 0);
}

static uint64_t explained(const struct pauses *pauses, const struct pause *stall)
{
	uint64_t total = 0;

	for (const struct span *span = pauses->spans; span < pauses->spans + SPANS_KEPT; span++) {
		uint64_t start = MAX(span->start_ns, stall->time_ns);
		uint64_t end = MIN(span->end_ns, stall->time_ns + stall->duration_ns);

		total += span->tid == stall->tid && start < end ? end - start : 0;
	}
	return MIN(total, stall->duration_ns);
}

static bool is_within(const struct glimpse *glimpse, const void *context)
{
	const struct pause *stall = context;

	return glimpse->start_ns >= stall->time_ns && glimpse->end_ns > stall->time_ns &&
	       glimpse->end_ns <= stall->time_ns + stall->duration_ns &&
	       glimpse->start_ns < stall->time_ns + stall->duration_ns;
}

/* A loop may stop and be run again, and what lies between is no stall: take its longest run. */
static void narrow_to_loop(struct pause *stall, glimpse_list *glimpses, const struct loop *loop)
{
	uint64_t from = stall->time_ns, end = stall->time_ns + stall->duration_ns;
	bool seen = false;

	stall->duration_ns = 0;
	for (size_t at = 0; at <= glimpses->count; at++) {
		const struct glimpse *next = at < glimpses->count ? &glimpses->items[at] : NULL;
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
	glimpses_filter(glimpses, is_within, stall);
}

/* Being kept from a CPU only draws out whatever the loop was doing. Returns that time. */
static uint64_t choose_reason(struct pause *stall, const glimpse_list *glimpses)
{
	uint64_t weights[WAIT_REASONS] = { 0 }, queued;

	vec_for_each(glimpses, glimpse)
		weights[glimpse->reason] += glimpse->weight_ns;
	queued = weights[WAIT_RUN_QUEUE];
	weights[WAIT_RUN_QUEUE] = 0;
	for (enum wait_reason reason = 0; reason < WAIT_REASONS; reason++)
		if (weights[reason] > weights[stall->reason])
			stall->reason = reason;
	return queued;
}

static bool has_reason(const struct glimpse *glimpse, const void *context)
{
	const struct pause *stall = context;

	return glimpse->reason == stall->reason ||
	       (glimpse->reason == WAIT_RUN_QUEUE && stall->reason == WAIT_NONE);
}

void pauses_judge_gap(struct pauses *pauses, const struct pause *gap)
{
	uint64_t threshold = pauses->options.threshold_ns, queued;
	struct pause stall = *gap;
	glimpse_list glimpses;
	struct loop loop;

	if (!loop_recognise(&loop, gap->process->pid, &gap->stack))
		return;
	glimpses = recent_select(pauses->recent,
				 &(struct recent_query){ gap->process->pid, gap->tid, gap->time_ns,
							 gap->time_ns + gap->duration_ns });
	narrow_to_loop(&stall, &glimpses, &loop);
	queued = choose_reason(&stall, &glimpses);
	glimpses_filter(&glimpses, has_reason, &stall);
	if (glimpses.count && stall.duration_ns >= MAX(threshold, queued + threshold / 4)) {
		if (stall.reason == WAIT_GIL)
			find_holder(pauses, &stall, glimpses.items[0].interpreter);
		stall.stack = glimpses_consensus(&glimpses);
		stall.explained_ns = explained(pauses, &stall);
		pauses_report(pauses, &stall);
		stack_release(&stall.stack);
		stack_release(&stall.holder.stack);
	}
	glimpses_release(&glimpses);
}
