/* Event loops that do not come back to their poll. */
#include "base/clock.h"
#include "base/log.h"
#include "resolve/tasks.h"
#include "resolve/thread_labels.h"
#include "source/source.h"
#include "source/stalls/blame.h"
#include "source/stalls/loop.h"

/* Searching for loops takes no more than one part in this many of a CPU. */
#define SEARCH_CPU_PARTS 200

struct stalls {
	struct source_host *host;
	bool hooked; /* or that has been tried */
	uint64_t next_search_ns;
	uint64_t unreadable;
};

static void stalls_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->history = needs->scheduler = needs->prompt_processes = true;
	needs->waits.stalls = needs->waits.samples_all = needs->waits.long_waits = true;
}

static void hook_polls(struct stalls *stalls)
{
	struct error error;

	if (!stalls->hooked && offcpu_hook_polls(stalls->host->scheduler, &error))
		log_info("stalls will be missing: %s", error.text);
	stalls->hooked = true;
}

/* The hook slows every system call of the machine, so it waits until there can be a stall. */
static void search_for_loops(struct stalls *stalls)
{
	uint64_t start_ns = stalls->host->now(), cpu_ns;
	struct task_lister *lister;
	struct instance *instance;

	if (stalls->hooked || start_ns < stalls->next_search_ns)
		return;
	cpu_ns = clock_thread_cpu();
	lister = task_lister_new(false);
	table_for_each(tracker_instances(stalls->host->tracker), instance) {
		struct task_list tasks = { 0 };
		struct error error;

		if (!stalls->hooked && !instance->process.problem &&
		    (task_lister_read(lister, instance, TASKS_ASYNCIO, &tasks, &error) != -ENOENT ||
		     process_has_gevent(instance->process.pid)))
			hook_polls(stalls);
		task_list_release(&tasks);
	}
	task_lister_free(lister);
	stalls->next_search_ns = start_ns + SEARCH_CPU_PARTS * (clock_thread_cpu() - cpu_ns);
}

static void *stalls_open(struct source_host *host, struct error *error)
{
	struct stalls *stalls = xmemdup(&(struct stalls){ .host = host }, sizeof(*stalls));

	search_for_loops(stalls);
	return stalls;
}

static void judge(struct stalls *stalls, struct thread_event gap)
{
	struct source_host *host = stalls->host;
	enum gap_verdict verdict = gap_blame(host->history, &gap, host->options->threshold_ns);

	if (verdict == GAP_STALL)
		host->emit_event(host, &gap);
	stalls->unreadable += verdict == GAP_UNREADABLE;
}

static void stalls_take(void *source, const struct source_record *record)
{
	judge(source, event_ending(EVENT_STALL, &record->sample, record->sample.time_ns,
				   record->details[DETAIL_UNPOLLED_NS]));
}

/* A new process may run a loop at any moment. */
static void stalls_process_started(void *source, struct instance *instance)
{
	hook_polls(source);
}

static void judge_unfinished(struct stalls *stalls)
{
	struct source_host *host = stalls->host;
	struct raw_sample *raw = xcalloc(1, sizeof(*raw));
	thread_wait_list threads = { 0 };
	last_poll_list polls = { 0 };

	offcpu_threads(host->scheduler, &threads);
	offcpu_last_polls(host->scheduler, &polls);
	vec_for_each(&polls, poll) {
		const struct thread_wait *thread = offcpu_find(&threads, poll->tid);
		struct instance *instance =
			thread ? tracker_find(host->tracker, thread->pid) : NULL;

		if (!instance || poll->time_ns + host->options->threshold_ns > host->end_ns)
			continue;
		raw->tid = poll->tid;
		judge(stalls, (struct thread_event){
				      .kind = EVENT_STALL,
				      .time_ns = poll->time_ns,
				      .duration_ns = host->end_ns - poll->time_ns,
				      .labels = thread_labels_get(instance, raw),
				      .process = &instance->process,
				      .tid = poll->tid,
				      .unfinished = true,
			      });
	}
	vec_release(&polls);
	vec_release(&threads);
	free(raw);
}

static bool stalls_after_drain(void *source, enum flush why)
{
	if (why == FLUSH_TICK)
		search_for_loops(source);
	if (why == FLUSH_END)
		judge_unfinished(source);
	return true;
}

static void stalls_totals(const void *source, struct event_totals *totals)
{
	totals->without_stack += ((const struct stalls *)source)->unreadable;
}

const struct source_ops source_stalls = {
	.triggers = 1 << TRIGGER_POLL,
	.needs_scheduler = true,
	.configure = stalls_configure,
	.open = stalls_open,
	.close = free,
	.take = stalls_take,
	.process_started = stalls_process_started,
	.after_drain = stalls_after_drain,
	.totals = stalls_totals,
};
