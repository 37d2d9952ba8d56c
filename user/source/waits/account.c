#include "source/waits/account.h"

#include "bpf/abi/ticks.h"
#include "model/stack.h"
#include "source/waits/habits.h"
#include "source/waits/series.h"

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
	struct habits *habits;
	struct series_set *series;
	struct table ongoing;
	unsigned int pass;
};

struct wait_account *wait_account_new(struct source_host *host)
{
	struct wait_account account = { .host = host,
					.measure = mode_measure(MODE_OFFCPU, host->period_ns),
					.habits = habits_new(),
					.series = series_set_new(host) };

	return xmemdup(&account, sizeof(account));
}

void wait_account_free(struct wait_account *account)
{
	table_release(&account->ongoing, free);
	habits_free(account->habits);
	series_set_free(account->series);
	free(account);
}

struct series_set *wait_account_series(const struct wait_account *account)
{
	return account->series;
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

/* A stretch counts once for each tick that it crosses. */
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
	sample.count = ticks_between(start_ns, end_ns, host->period_ns);
	sample.wait = reason;
	sample.peer = reason == WAIT_NETWORK ? sample.peer : NULL;
	sample.wait_ns = end_ns - start_ns;
	sample.collecting = false;
	sample.idle = reason == wait->reason && wait->idleness >= IDLE_BY_CHOICE;
	host->emit_sample(host, &sample);
}

static enum wait_reason reason_in_queue(const struct wait *wait)
{
	return wait->call.flags & WAITED_THROTTLED ? WAIT_THROTTLED : WAIT_RUN_QUEUE;
}

static void count(struct wait_account *account, const struct wait *wait, uint64_t from_ns)
{
	count_stretch(account, wait, wait->reason, MAX(wait->start_ns, from_ns), wait->woken_ns);
	count_stretch(account, wait, reason_in_queue(wait), MAX(wait->woken_ns, from_ns),
		      wait->end_ns);
}

/* A wait for the GIL or a CPU can come anywhere, and so says nothing of what a thread does. */
static bool is_followed(const struct wait *wait)
{
	return wait->sample.stack.depth && wait->reason != WAIT_GIL &&
	       wait->woken_ns > wait->start_ns;
}

static void judge(struct wait_account *account, struct wait *wait, uint64_t from_ns)
{
	uint64_t first_seen = source_first_seen(account->host, wait->sample.process);

	wait->reason = call_reason(&wait->call, &wait->sample.stack);
	if (!is_followed(wait))
		return;
	wait->place = stack_place_hash(&wait->sample.stack) + wait->reason;
	wait->resumes = from_ns || series_is_resumed(account->series, wait);
	habits_judge(account->habits, wait,
		     wait->end_ns - MIN(MAX(wait->start_ns, from_ns), wait->end_ns),
		     wait->end_ns - MIN(first_seen, wait->end_ns));
}

/* The time in the run queue is an event of its own if it is long, and else part of the wait. */
static void report(struct wait_account *account, const struct wait *wait)
{
	struct source_host *host = account->host;
	uint64_t queued = wait->end_ns - wait->woken_ns;
	struct thread_event event = event_ending(EVENT_WAIT, &wait->sample, wait->end_ns, queued);
	bool apart = queued >= host->options->threshold_ns;

	if (is_followed(wait))
		series_add(account->series, wait, apart ? wait->woken_ns : wait->end_ns);
	event.reason = reason_in_queue(wait);
	event.unfinished = wait->unfinished;
	if (apart && session_reports(host->options, EVENT_WAIT) && event.stack.depth &&
	    !(wait->call.flags & WAITED_FOR_GIL))
		host->emit_event(host, &event);
}

void wait_account_ended(struct wait_account *account, struct wait *wait)
{
	struct progress progress = progress_take(account, wait);

	judge(account, wait, progress.until_ns);
	count(account, wait, progress.until_ns);
	if (!progress.reported)
		report(account, wait);
}

void wait_account_ongoing(struct wait_account *account, struct wait *wait, bool run_ended)
{
	struct progress progress = progress_take(account, wait);

	wait->unfinished = run_ended;
	judge(account, wait, progress.until_ns);
	count(account, wait, progress.until_ns);
	if (run_ended && !progress.reported)
		report(account, wait);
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
