#include "source/waits/account.h"

/* A wait that this many passes have not met again is over. */
#define PASSES_KEPT 4

/* How far an ongoing wait has been handed over. */
struct progress {
	int tid;
	uint64_t id, until_ns;
	unsigned int pass;
	bool reported; /* as an event */
};

struct wait_account {
	struct source_host *host;
	struct measure measure;
	struct table ongoing;
	unsigned int pass;
};

struct wait_account *wait_account_new(struct source_host *host)
{
	struct wait_account account = { .host = host,
					.measure = mode_measure(MODE_OFFCPU, host->period_ns) };

	return xmemdup(&account, sizeof(account));
}

void wait_account_free(struct wait_account *account)
{
	table_release(&account->ongoing, free);
	free(account);
}

static uint64_t progress_hash(int tid, uint64_t id)
{
	return hash_bytes(&id, sizeof(id), tid);
}

static void progress_put(struct table *table, const struct progress *progress)
{
	table_insert(table, progress_hash(progress->tid, progress->id),
		     xmemdup(progress, sizeof(*progress)));
}

/* All zeroes for a wait of which nothing has been handed over. */
static struct progress progress_take(struct wait_account *account, const struct wait *wait)
{
	uint64_t hash = progress_hash(wait->sample.tid, wait->id);
	struct progress *found = table_find(&account->ongoing, hash, NULL, NULL), progress = { 0 };

	if (found) {
		progress = *found;
		table_remove(&account->ongoing, hash, found);
		free(found);
	}
	return progress;
}

/* A stretch counts once for each multiple of the period that it crosses. */
static void count_stretch(struct wait_account *account, const struct wait *wait,
			  enum wait_reason reason, uint64_t start_ns, uint64_t end_ns)
{
	struct source_host *host = account->host;
	struct sample sample = wait->sample;

	start_ns = MAX(start_ns, host->start_ns);
	end_ns = MIN(end_ns, host->end_ns);
	if (start_ns >= end_ns || !sample.stack.depth)
		return;
	sample.measure = &account->measure;
	sample.time_ns = end_ns;
	sample.count = end_ns / host->period_ns - start_ns / host->period_ns;
	sample.wait = reason;
	sample.peer = reason == WAIT_NETWORK ? sample.peer : NULL;
	sample.wait_ns = end_ns - start_ns;
	sample.collecting = false;
	sample.idle = host->history && reason != WAIT_RUN_QUEUE &&
		      call_is_idle(&wait->call, &sample.stack);
	host->emit_sample(host, &sample);
}

static void count(struct wait_account *account, const struct wait *wait, uint64_t from_ns)
{
	enum wait_reason reason = call_reason(&wait->call, &wait->sample.stack);

	count_stretch(account, wait, reason, MAX(wait->start_ns, from_ns), wait->woken_ns);
	count_stretch(account, wait, WAIT_RUN_QUEUE, MAX(wait->woken_ns, from_ns), wait->end_ns);
}

/* The time in the run queue is an event of its own if it is long, and else part of the wait. */
static void report(struct wait_account *account, const struct wait *wait, bool unfinished)
{
	struct source_host *host = account->host;
	uint64_t threshold = host->options->threshold_ns, queued = wait->end_ns - wait->woken_ns;
	uint64_t end_ns = queued < threshold ? wait->end_ns : wait->woken_ns;
	struct thread_event event =
		event_ending(EVENT_WAIT, &wait->sample, end_ns, end_ns - wait->start_ns);

	if (!session_reports(host->options, EVENT_WAIT) || wait->call.flags & WAITED_FOR_GIL ||
	    !event.stack.depth)
		return;
	event.unfinished = unfinished;
	if (event.duration_ns >= threshold) {
		event.reason = call_reason(&wait->call, &event.stack);
		event.peer = event.reason == WAIT_NETWORK ? wait->sample.peer : NULL;
		event.idle = call_is_idle(&wait->call, &event.stack);
		if (!event.idle || host->options->idle_events)
			host->emit_event(host, &event);
	}
	if (queued >= threshold) {
		event.time_ns = wait->woken_ns;
		event.duration_ns = queued;
		event.reason = WAIT_RUN_QUEUE;
		event.peer = NULL;
		event.idle = false;
		host->emit_event(host, &event);
	}
}

void wait_account_ended(struct wait_account *account, const struct wait *wait)
{
	struct progress progress = progress_take(account, wait);

	count(account, wait, progress.until_ns);
	if (!progress.reported)
		report(account, wait, false);
}

void wait_account_ongoing(struct wait_account *account, const struct wait *wait, bool run_ended)
{
	struct progress progress = progress_take(account, wait);

	count(account, wait, progress.until_ns);
	if (run_ended && !progress.reported)
		report(account, wait, true);
	progress_put(&account->ongoing,
		     &(struct progress){ wait->sample.tid, wait->id, wait->end_ns, account->pass,
					 run_ended });
}

void wait_account_expire(struct wait_account *account)
{
	const struct progress *progress;
	struct table kept = { 0 };

	table_for_each(&account->ongoing, progress)
		if (account->pass - progress->pass < PASSES_KEPT)
			progress_put(&kept, progress);
	table_release(&account->ongoing, free);
	account->ongoing = kept;
	account->pass++;
}
