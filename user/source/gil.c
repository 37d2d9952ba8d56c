/*
 * Long waits for the GIL. The kernel tells of one when it has reached the threshold, with its
 * stack, and again when it has ended.
 */
#include "base/clock.h"
#include "model/stack.h"
#include "source/holder.h"
#include "source/source.h"

/* A thread that has woken and not slept again for this long has the GIL. */
#define GIL_TAKEN_NS (2 * NS_PER_MS)

struct gil_wait {
	struct thread_event event; /* it owns the stack */
	struct labels labels;
	uint32_t interpreter;
};

struct gil {
	struct source_host *host;
	VEC(struct gil_wait) waits;

	thread_wait_list threads; /* the kernel's, before the drain */
	uint64_t threads_ns;	  /* when those were read, or 0 if they were not */
};

static void gil_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->history = needs->scheduler = needs->prompt_processes = true;
	needs->waits.gil_waits = needs->waits.samples_all = needs->waits.long_waits = true;
}

static void *gil_open(struct source_host *host, struct error *error)
{
	return xmemdup(&(struct gil){ .host = host }, sizeof(struct gil));
}

static void wait_remove(struct gil *gil, struct gil_wait *wait)
{
	stack_release(&wait->event.stack);
	labels_release(&wait->labels);
	*wait = gil->waits.items[--gil->waits.count];
}

static void gil_close(void *source)
{
	struct gil *gil = source;

	while (gil->waits.count)
		wait_remove(gil, gil->waits.items);
	vec_release(&gil->waits);
	vec_release(&gil->threads);
	free(gil);
}

/* With an `end_ns` of 0 it is as long as the kernel last said. */
static void wait_end(struct gil *gil, struct gil_wait *wait, uint64_t end_ns)
{
	struct thread_event *event = &wait->event;

	event->duration_ns = MAX(event->time_ns + event->duration_ns, end_ns) - event->time_ns;
	event->labels = &wait->labels;
	event->holder = gil_holder_find(gil->host->history, event, wait->interpreter);
	gil->host->emit_event(gil->host, event);
	wait_remove(gil, wait);
}

static struct gil_wait *wait_of_thread(const struct gil *gil, int tid)
{
	vec_for_each(&gil->waits, wait)
		if (wait->event.tid == tid)
			return wait;
	return NULL;
}

static void wait_begin(struct gil *gil, const struct sample *sample, uint64_t so_far_ns)
{
	struct gil_wait *earlier = wait_of_thread(gil, sample->tid);
	struct gil_wait wait = { event_ending(EVENT_GIL, sample, sample->time_ns, so_far_ns),
				 .interpreter = sample->interpreter };

	/* The record of its end was lost. */
	if (earlier)
		wait_end(gil, earlier, 0);
	wait.event.reason = WAIT_GIL;
	wait.event.stack = stack_copy(&sample->stack);
	labels_set_all(&wait.labels, sample->labels);
	vec_push(&gil->waits, wait);
}

static void gil_take(void *source, const struct source_record *record)
{
	const struct sample *sample = &record->sample;
	const int64_t *details = record->details;
	struct gil *gil = source;
	struct gil_wait *wait;

	if (details[DETAIL_GIL_SO_FAR_NS] != DETAIL_ABSENT)
		wait_begin(gil, sample, details[DETAIL_GIL_SO_FAR_NS]);
	if (record->raw->trigger != TRIGGER_GIL_TAKEN)
		return;
	wait = wait_of_thread(gil, sample->tid);
	if (wait && wait->event.time_ns == sample->time_ns - details[DETAIL_GIL_NS])
		wait_end(gil, wait, sample->time_ns);
}

static void gil_process_ended(void *source, struct instance *instance)
{
	struct gil *gil = source;

	for (size_t at = gil->waits.count; at; at--)
		if (gil->waits.items[at - 1].event.process == &instance->process)
			wait_end(gil, &gil->waits.items[at - 1], 0);
}

static void gil_before_drain(void *source, enum flush why)
{
	struct gil *gil = source;

	gil->threads_ns = gil->waits.count || why == FLUSH_END ? gil->host->now() : 0;
	if (gil->threads_ns)
		offcpu_threads(gil->host->scheduler, &gil->threads);
}

/*
 * The kernel learns that a thread has got the GIL only when that next leaves the CPU. This ends the
 * waits of those that have been running for a while.
 */
static bool gil_after_drain(void *source, enum flush why)
{
	struct gil *gil = source;

	for (size_t at = gil->threads_ns ? gil->waits.count : 0; at; at--) {
		struct gil_wait *wait = &gil->waits.items[at - 1];
		const struct thread_wait *thread = offcpu_find(&gil->threads, wait->event.tid);
		bool same = thread && thread->gil_since_ns == wait->event.time_ns;

		if (same && !thread->since_ns &&
		    thread->gil_until_ns + GIL_TAKEN_NS < gil->threads_ns) {
			wait_end(gil, wait, thread->gil_until_ns);
		} else if (why == FLUSH_END) {
			wait->event.unfinished = true;
			wait_end(gil, wait, same ? gil->threads_ns : 0);
		}
	}
	vec_release(&gil->threads);
	return true;
}

const struct source_ops source_gil = {
	.triggers = 1 << TRIGGER_WAIT | 1 << TRIGGER_GIL_TAKEN,
	.needs_scheduler = true,
	.configure = gil_configure,
	.open = gil_open,
	.close = gil_close,
	.take = gil_take,
	.process_ended = gil_process_ended,
	.before_drain = gil_before_drain,
	.after_drain = gil_after_drain,
};
