/*
 * Time off the CPU. The kernel tells of a wait when it ends. A snapshot finds those that have not,
 * so that a thread that never wakes still gets its time.
 */
#include "base/clock.h"
#include "base/log.h"
#include "snapshot/snapshot.h"
#include "source/waits/account.h"
#include "source/waits/blocked.h"
#include "source/waits/peer.h"
#include "source/waits/series.h"
#include "source/waits/unlocks.h"

/* A thread that was woken less than this many periods ago has little time to lose. */
#define WAKING_PERIODS 4

struct waits {
	struct source_host *host;
	struct wait_account *account;
	struct unlocks *unlocks;
	struct snapshot *snapshot; /* from the first time that it is needed */
	bool snapshot_failed;	   /* the last time */
};

static void waits_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->scheduler = true;
	needs->prompt_processes |= session_reports(options, EVENT_WAIT);
	needs->waits.long_waits |= session_reports(options, EVENT_WAIT);
	needs->waits.unlocks = session_reports(options, EVENT_WAIT);
	needs->waits.mutexes = needs->waits.unlocks || options->no_idle;
	needs->waits.samples_all |= session_counts(options, MODE_OFFCPU);
	needs->waits.samples_optional = !session_counts(options, MODE_GIL);
}

static void *waits_open(struct source_host *host, struct error *error)
{
	struct waits waits = { host, wait_account_new(host), unlocks_new(), .snapshot = NULL };

	return xmemdup(&waits, sizeof(waits));
}

static void waits_close(void *source)
{
	struct waits *waits = source;

	snapshot_free(waits->snapshot);
	wait_account_free(waits->account);
	unlocks_free(waits->unlocks);
	free(waits);
}

static void take_wait(struct waits *waits, const struct source_record *record)
{
	const int64_t *details = record->details;
	char *peer = peer_of_sample(record->raw);
	struct wait wait = {
		.sample = record->sample,
		.call = { details[DETAIL_SYSCALL], details[DETAIL_WAIT],
			  MAX(details[DETAIL_FILE_MODE], 0), .futex = details[DETAIL_FUTEX] },
		.ran_ns = details[DETAIL_RAN_NS],
		.end_ns = record->sample.time_ns,
		.woken_ns = record->sample.time_ns - details[DETAIL_QUEUED_NS],
	};

	if (wait.call.flags & WAITED_SINCE_BEFORE)
		wait.start_ns =
			MIN(source_first_seen(waits->host, wait.sample.process), wait.woken_ns);
	else
		wait.start_ns = wait.id = wait.woken_ns - details[DETAIL_BLOCKED_NS];
	wait.sample.peer = peer;
	wait.holder = unlocks_holder(waits->unlocks, waits->host->history, &wait);
	wait_account_ended(waits->account, &wait);
	free(peer);
}

static void waits_take(void *source, const struct source_record *record)
{
	struct waits *waits = source;
	enum trigger trigger = record->raw->trigger;

	if (trigger == TRIGGER_WAIT)
		take_wait(waits, record);
	else if (trigger == TRIGGER_UNLOCK)
		unlocks_take(waits->unlocks, record);

	/* A stall is about to be judged, and the wait that has caused it must come first. */
	if (trigger == TRIGGER_POLL || waits->host->end_ns != UINT64_MAX)
		series_end_thread(wait_account_series(waits->account), record->sample.tid);
}

static void waits_process_ended(void *source, struct instance *instance)
{
	struct waits *waits = source;

	series_end_process(wait_account_series(waits->account), &instance->process);
	if (waits->snapshot)
		snapshot_forget(waits->snapshot, &instance->process);
}

/* A wait that goes on is counted from a snapshot, and is as much its request's as any other. */
static void on_walk(void *context, struct instance *instance, const struct raw_sample *raw,
		    struct sample *sample)
{
	struct source_record record = { raw, instance, .sample = *sample };
	struct source_host *host = context;

	source_record_read_details(&record);
	host->inspect_walk(host, &record);
	*sample = record.sample;
}

static bool take_snapshot(struct waits *waits)
{
	struct source_host *host = waits->host;
	struct snapshot_options options = { host->kernel, host->tracker, host->resolver,
					    .inspect = on_walk, .context = host };
	struct error error;
	bool failed;

	if (!waits->snapshot)
		waits->snapshot = snapshot_new(&options, &error);
	failed = !waits->snapshot || snapshot_take(waits->snapshot, &error);
	if (failed && !waits->snapshot_failed)
		log_info("threads that are still blocked are missing for now: %s", error.text);
	waits->snapshot_failed = failed;
	return !failed;
}

struct candidate {
	struct wait wait;
	bool blocked; /* /proc has given its call */
};

static struct candidate candidate_of(const thread_view_list *views, const struct thread_view *view,
				     const struct blocking_call *call)
{
	const struct blockage *blockage = &view->blockage;
	const struct thread_view *holder =
		blockage->holder ? thread_views_find(views, blockage->holder) : NULL;
	struct wait wait = { view->sample, *call, .woken_ns = view->sample.time_ns,
			     .end_ns = view->sample.time_ns, .deadlocked = blockage->deadlocked };

	wait.sample.holds_gil = view->holds_gil;
	wait.sample.peer = blockage->peer;
	if (holder)
		wait.holder = (struct thread_stack){ blockage->holder, holder->sample.stack };
	return (struct candidate){ wait, blockage->reason };
}

/* `thread` was read after the stack, and shows whether that is of its wait. False if it is waking.
 */
static bool count_thread(struct waits *waits, struct candidate *candidate,
			 const struct thread_wait *thread, bool run_ended)
{
	struct source_host *host = waits->host;
	struct wait *wait = &candidate->wait;

	wait->id = thread ? thread->since_ns : 0;
	if (!wait->sample.stack.depth || (thread && (!wait->id || wait->id > wait->end_ns)) ||
	    (!thread && offcpu_overflowed(host->scheduler)))
		return true;
	wait->start_ns =
		wait->id ?: MIN(source_first_seen(host, wait->sample.process), wait->end_ns);
	if (thread) {
		wait->ran_ns = thread->ran_ns;
		wait->call.flags |= thread->held_back;
	}
	if (thread && !thread->state)
		wait->woken_ns = wait->start_ns;
	else if (!candidate->blocked)
		return wait->end_ns - wait->start_ns < WAKING_PERIODS * host->period_ns;
	wait_account_ongoing(waits->account, wait, run_ended);
	return true;
}

/* Returns whether every thread could be accounted for. */
static bool count_blocked(struct waits *waits, bool run_ended)
{
	VEC(struct candidate) candidates = { 0 };
	thread_wait_list threads = { 0 };
	struct blocking_call *calls;
	const thread_view_list *views;
	bool whole = true;

	if (!take_snapshot(waits))
		return false;
	calls = blockages_find(waits->snapshot, waits->host->tracker);
	views = snapshot_threads(waits->snapshot);
	for (size_t at = 0; at < views->count; at++)
		vec_push(&candidates, candidate_of(views, &views->items[at], &calls[at]));
	free(calls);
	offcpu_threads(waits->host->scheduler, &threads);
	vec_for_each(&candidates, candidate)
		whole &= count_thread(waits, candidate,
				      offcpu_find(&threads, candidate->wait.sample.tid), run_ended);
	wait_account_expire(waits->account);
	vec_release(&threads);
	vec_release(&candidates);
	return whole;
}

static bool waits_after_drain(void *source, enum flush why)
{
	struct waits *waits = source;
	const struct session_options *options = waits->host->options;
	uint64_t now_ns = waits->host->now();
	bool whole = true;

	/* A thread that waits for the GIL wakes every few milliseconds by itself. */
	if (why == FLUSH_WINDOW && session_counts(options, MODE_OFFCPU))
		count_blocked(waits, false);
	if (why == FLUSH_END && (session_counts(options, MODE_OFFCPU) ||
				 options->mode == MODE_GIL || options->event_kinds))
		whole = count_blocked(waits, true);
	series_end_overdue(wait_account_series(waits->account),
			   why == FLUSH_END ? UINT64_MAX : now_ns);
	return whole;
}

static void waits_totals(const void *source, struct event_totals *totals)
{
	totals->waits_timed = true;
	offcpu_totals(((const struct waits *)source)->host->scheduler, totals);
}

const struct source_ops source_waits = {
	.triggers = 1 << TRIGGER_WAIT | 1 << TRIGGER_UNLOCK | 1 << TRIGGER_POLL,
	.needs_scheduler = true,
	.configure = waits_configure,
	.open = waits_open,
	.close = waits_close,
	.take = waits_take,
	.process_ended = waits_process_ended,
	.after_drain = waits_after_drain,
	.totals = waits_totals,
};
