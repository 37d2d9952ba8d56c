/*
 * Time off the CPU. The kernel tells of a wait when it ends. A snapshot finds those that have not,
 * so that a thread that never wakes still gets its time.
 */
#include "base/log.h"
#include "snapshot/snapshot.h"
#include "source/waits/account.h"
#include "source/waits/peer.h"

/* A thread that was woken less than this many periods ago has little time to lose. */
#define WAKING_PERIODS 4

struct waits {
	struct source_host *host;
	struct wait_account *account;
	struct snapshot *snapshot; /* from the first time that it is needed */
	bool snapshot_failed;	   /* the last time */
};

static void waits_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->scheduler = true;
	needs->prompt_processes |= session_reports(options, EVENT_WAIT);
	needs->waits.long_waits |= session_reports(options, EVENT_WAIT);
	needs->waits.samples_all |= session_counts(options, MODE_OFFCPU);
	needs->waits.samples_optional = !session_counts(options, MODE_GIL);
}

static void *waits_open(struct source_host *host, struct error *error)
{
	return xmemdup(&(struct waits){ .host = host, .account = wait_account_new(host) },
		       sizeof(struct waits));
}

static void waits_close(void *source)
{
	struct waits *waits = source;

	snapshot_free(waits->snapshot);
	wait_account_free(waits->account);
	free(waits);
}

static void waits_take(void *source, const struct source_record *record)
{
	const int64_t *details = record->details;
	struct waits *waits = source;
	char *peer = peer_of_sample(record->raw);
	struct wait wait = {
		.sample = record->sample,
		.call = { details[DETAIL_SYSCALL], details[DETAIL_WAIT],
			  MAX(details[DETAIL_FILE_MODE], 0) },
		.end_ns = record->sample.time_ns,
		.woken_ns = record->sample.time_ns - details[DETAIL_QUEUED_NS],
	};

	if (wait.call.flags & WAITED_SINCE_BEFORE)
		wait.start_ns =
			MIN(source_first_seen(waits->host, wait.sample.process), wait.woken_ns);
	else
		wait.start_ns = wait.id = wait.woken_ns - details[DETAIL_BLOCKED_NS];
	wait.sample.peer = peer;
	wait_account_ended(waits->account, &wait);
	free(peer);
}

static void waits_process_ended(void *source, struct instance *instance)
{
	struct waits *waits = source;

	if (waits->snapshot)
		snapshot_forget(waits->snapshot, &instance->process);
}

static bool take_snapshot(struct waits *waits)
{
	struct source_host *host = waits->host;
	struct snapshot_options options = { host->kernel, host->tracker, host->resolver,
					    .locals = false };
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

static struct candidate candidate_of(const struct waits *waits, const struct thread_view *view)
{
	const struct sample *sample = &view->sample;
	const struct instance *instance = tracker_find(waits->host->tracker, sample->process->pid);
	struct candidate candidate = { .wait = { *sample, .woken_ns = sample->time_ns,
						 .end_ns = sample->time_ns } };

	candidate.wait.sample.holds_gil = view->holds_gil;
	candidate.blocked = view->state != 'R' && sample->stack.depth &&
			    call_read(instance, sample->tid, view->state, &candidate.wait.call);
	return candidate;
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
	bool whole = true;

	if (!take_snapshot(waits))
		return false;
	vec_for_each(snapshot_threads(waits->snapshot), view)
		vec_push(&candidates, candidate_of(waits, view));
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

	/* A thread that waits for the GIL wakes every few milliseconds by itself. */
	if (why == FLUSH_WINDOW && session_counts(options, MODE_OFFCPU))
		count_blocked(waits, false);
	if (why == FLUSH_END && (session_counts(options, MODE_OFFCPU) ||
				 options->mode == MODE_GIL || options->event_kinds))
		return count_blocked(waits, true);
	return true;
}

static void waits_totals(const void *source, struct event_totals *totals)
{
	offcpu_totals(((const struct waits *)source)->host->scheduler, totals);
}

const struct source_ops source_waits = {
	.triggers = 1 << TRIGGER_WAIT,
	.needs_scheduler = true,
	.configure = waits_configure,
	.open = waits_open,
	.close = waits_close,
	.take = waits_take,
	.process_ended = waits_process_ended,
	.after_drain = waits_after_drain,
	.totals = waits_totals,
};
