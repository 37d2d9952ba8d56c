#include "source/waits/series.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/stack.h"

/* A thread that has used more CPU time than this between two waits has done some work. */
#define RESUME_CPU_NS 500000

/* The next wait of a series may be twice as long as the last, but nobody polls this slowly. */
#define STEP_MAX_NS (1100 * NS_PER_MS)
#define SLACK_NS (100 * NS_PER_MS)

struct series {
	struct thread_event event; /* it owns all that it points to, once it is long enough */
	struct labels labels;
	uint64_t place, ran_ns, due_ns;
	uint64_t holder_ns; /* the length of the wait that named the holder */
};

struct series_set {
	struct source_host *host;
	struct table threads;
};

struct series_set *series_set_new(struct source_host *host)
{
	return xmemdup(&(struct series_set){ .host = host }, sizeof(struct series_set));
}

static void series_free(void *item)
{
	struct series *series = item;

	stack_release(&series->event.stack);
	stack_release(&series->event.holder.stack);
	free((char *)series->event.peer);
	labels_release(&series->labels);
	free(series);
}

void series_set_free(struct series_set *set)
{
	table_release(&set->threads, series_free);
	free(set);
}

static struct series *series_of(const struct series_set *set, int tid)
{
	return table_find(&set->threads, hash_number(tid), NULL, NULL);
}

static void series_end(struct series_set *set, struct series *series)
{
	const struct thread_event *event = &series->event;

	if (event->stack.depth && (!event->idle || set->host->options->idle_events))
		set->host->emit_event(set->host, event);
	table_remove(&set->threads, hash_number(event->tid), series);
	series_free(series);
}

bool series_is_resumed(const struct series_set *set, const struct wait *wait)
{
	const struct series *series = series_of(set, wait->sample.tid);

	return series && series->place == wait->place &&
	       (!series->event.peer || text_same(series->event.peer, wait->sample.peer)) &&
	       wait->ran_ns - series->ran_ns <= RESUME_CPU_NS;
}

static struct series *series_begin(struct series_set *set, const struct wait *wait)
{
	struct series *series = xcalloc(1, sizeof(*series));

	series_end_thread(set, wait->sample.tid);
	series->place = wait->place;
	series->event = (struct thread_event){ .kind = EVENT_WAIT,
					       .time_ns = wait->start_ns,
					       .labels = &series->labels,
					       .process = wait->sample.process,
					       .tid = wait->sample.tid,
					       .reason = wait->reason };
	table_insert(&set->threads, hash_number(wait->sample.tid), series);
	return series;
}

/* Most series stay short, so nothing is copied for those. */
static void series_describe(struct series *series, const struct wait *wait, uint64_t length_ns)
{
	struct thread_event *event = &series->event;

	if (!event->stack.depth) {
		event->stack = stack_copy(&wait->sample.stack);
		labels_set_all(&series->labels, wait->sample.labels);
		if (wait->reason == WAIT_NETWORK && wait->sample.peer)
			event->peer = xstrdup(wait->sample.peer);
	}
	if (wait->holder.tid && length_ns > series->holder_ns) {
		stack_release(&event->holder.stack);
		event->holder =
			(struct thread_stack){ wait->holder.tid, stack_copy(&wait->holder.stack) };
		series->holder_ns = length_ns;
	}
}

void series_add(struct series_set *set, const struct wait *wait, uint64_t end_ns)
{
	bool resumed = series_is_resumed(set, wait);
	struct series *series =
		resumed ? series_of(set, wait->sample.tid) : series_begin(set, wait);
	const struct session_options *options = set->host->options;
	struct thread_event *event = &series->event;
	uint64_t length_ns = end_ns - wait->start_ns;
	uint64_t gap_ns = wait->start_ns - MIN(event->time_ns + event->duration_ns, wait->start_ns);

	/* A long wait for the GIL or a CPU in between is an event of its own. */
	if (gap_ns >= options->threshold_ns)
		event->explained_ns += gap_ns;
	event->duration_ns = end_ns - event->time_ns;
	event->wakeups += resumed;
	event->idle = wait->idleness == IDLE;
	event->may_be_idle = wait->idleness != NOT_IDLE;
	event->unfinished = wait->unfinished;
	event->deadlocked = wait->deadlocked;
	series->ran_ns = wait->ran_ns;
	series->due_ns = wait->end_ns + (length_ns < STEP_MAX_NS ? 2 * length_ns + SLACK_NS : 0);
	if (session_reports(options, EVENT_WAIT) && event->duration_ns >= options->threshold_ns &&
	    (!event->idle || options->idle_events))
		series_describe(series, wait, length_ns);
}

void series_end_thread(struct series_set *set, int tid)
{
	struct series *series = series_of(set, tid);

	if (series)
		series_end(set, series);
}

static int by_end(const void *a, const void *b)
{
	const struct thread_event *one = *(struct thread_event *const *)a;
	const struct thread_event *other = *(struct thread_event *const *)b;
	uint64_t ends[] = { one->time_ns + one->duration_ns, other->time_ns + other->duration_ns };

	return (ends[0] > ends[1]) - (ends[0] < ends[1]);
}

static void end_those(struct series_set *set, const struct process *process, uint64_t now_ns)
{
	VEC(struct series *) ended = { 0 };
	struct series *series;

	table_for_each(&set->threads, series)
		if (series->event.process == process || series->due_ns <= now_ns)
			vec_push(&ended, series);
	vec_sort(&ended, by_end);
	vec_for_each(&ended, each)
		series_end(set, *each);
	vec_release(&ended);
}

void series_end_process(struct series_set *set, const struct process *process)
{
	end_those(set, process, 0);
}

void series_end_overdue(struct series_set *set, uint64_t now_ns)
{
	end_those(set, NULL, now_ns);
}
