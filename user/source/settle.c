/*
 * The kernel tells of a wait when it ends. This finds those that have not, so that a thread that
 * never wakes still gets its time.
 */
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "discover/tracker.h"
#include "resolve/thread_labels.h"
#include "snapshot/snapshot.h"
#include "source/gc_sampled.h"
#include "source/state.h"
#include "source/suspended.h"

/* A thread that has been woken and is not yet running is neither here nor there, but not for long.
 */
#define FINISH_TRIES 4
#define FINISH_PAUSE_US 3000

static uint64_t payment_hash(int tid, uint64_t since_ns)
{
	return hash_bytes(&since_ns, sizeof(since_ns), tid);
}

struct payment payment_take(struct latency *latency, int tid, uint64_t since_ns)
{
	uint64_t hash = payment_hash(tid, since_ns);
	struct payment *found = table_find(&latency->payments, hash, NULL, NULL), payment = { 0 };

	if (found) {
		payment = *found;
		table_remove(&latency->payments, hash, found);
		free(found);
	}
	return payment;
}

/* The end of a wait may never be told. One that a whole round has not met again is over. */
static void payments_prune(struct latency *latency)
{
	struct table kept = { 0 };
	struct payment *payment;

	table_for_each(&latency->payments, payment) {
		if (latency->round - payment->round <= FINISH_TRIES)
			table_insert(&kept, payment_hash(payment->tid, payment->since_ns), payment);
		else
			free(payment);
	}
	table_release(&latency->payments, NULL);
	latency->payments = kept;
}

struct sighting {
	struct wait wait;
	bool blocked; /* /proc has given its blockage */
};

static struct sighting look_at(const struct latency *latency, const struct thread_view *view)
{
	const struct sample *sample = &view->sample;
	const struct label *interpreter = labels_find(sample->labels, LABEL_INTERPRETER);
	const struct instance *instance =
		tracker_find(session_parts(latency->session).tracker, sample->process->pid);
	struct sighting found = {
		.wait = { *sample, .woken_ns = sample->time_ns, .end_ns = sample->time_ns,
			  .interpreter = interpreter ? interpreter->number : 0,
			  .holds_gil = view->holds_gil },
	};

	found.blocked = view->state != 'R' && sample->stack.depth &&
			blockage_read(instance, sample->tid, view->state, &found.wait.blockage);
	return found;
}

/* `thread` was read after the stack, and vouches for it. False if the thread was on the move. */
static bool settle_one(struct latency *latency, struct sighting *found,
		       const struct thread_wait *thread, bool ending)
{
	struct wait *wait = &found->wait;
	uint64_t since_ns = thread ? thread->since_ns : 0;
	struct payment payment;

	if (!wait->sample.stack.depth || (thread && (!since_ns || since_ns > wait->end_ns)) ||
	    (!thread && offcpu_overflowed(latency->offcpu)))
		return true;
	wait->start_ns =
		since_ns ?: MIN(latency_horizon(latency, wait->sample.process->pid), wait->end_ns);
	if (thread && !thread->state)
		wait->woken_ns = wait->start_ns;
	else if (!found->blocked)
		return wait->end_ns - wait->start_ns < 4 * latency->period_ns;

	payment = payment_take(latency, wait->sample.tid, since_ns);
	latency->surplus += (int64_t)latency_pay(latency, wait, payment.until_ns);
	wait->unfinished = true;
	if (ending && !payment.reported)
		latency_report(latency, wait);
	payment = (struct payment){ wait->sample.tid, since_ns, wait->end_ns, latency->round,
				    ending };
	table_insert(&latency->payments, payment_hash(payment.tid, since_ns),
		     xmemdup(&payment, sizeof(payment)));
	return true;
}

static bool snapshot_blocked(struct latency *latency)
{
	struct error error;

	if (latency->said_no_snapshot)
		return false;
	if (!latency->snapshot)
		latency->snapshot =
			snapshot_new(latency->session, &(struct snapshot_options){ 0 }, &error);
	if (latency->snapshot && !snapshot_take(latency->snapshot, &error))
		return true;
	latency->said_no_snapshot = true;
	log_info("threads that are still blocked will be missing: %s", error.text);
	return false;
}

/* Returns whether every thread could be accounted for. */
static bool settle(struct latency *latency, bool ending)
{
	VEC(struct sighting) sightings = { 0 };
	thread_wait_list threads = { 0 };
	bool whole = true;

	session_drain(latency->session);
	if (!snapshot_blocked(latency))
		return true;
	latency->round++;
	vec_for_each(snapshot_threads(latency->snapshot), view)
		vec_push(&sightings, look_at(latency, view));
	offcpu_threads(latency->offcpu, &threads);
	vec_for_each(&sightings, found)
		whole &= settle_one(latency, found, offcpu_find(&threads, found->wait.sample.tid),
				    ending);
	payments_prune(latency);
	vec_release(&threads);
	vec_release(&sightings);
	return whole;
}

void latency_settle(struct latency *latency)
{
	enum mode mode = latency->options->mode;

	/* A thread that waits for the GIL wakes every few milliseconds by itself. */
	if (latency->offcpu && (mode == MODE_WALL || mode == MODE_OFFCPU))
		settle(latency, false);
	suspended_count(latency->suspended);
}

static void report_open_stalls(struct latency *latency, const thread_wait_list *threads,
			       uint64_t now_ns)
{
	struct tracker *tracker = session_parts(latency->session).tracker;
	struct raw_sample *raw = xcalloc(1, sizeof(*raw));
	last_poll_list polls = { 0 };

	offcpu_last_polls(latency->offcpu, &polls);
	vec_for_each(&polls, poll) {
		const struct thread_wait *thread = offcpu_find(threads, poll->tid);
		struct instance *instance = thread ? tracker_find(tracker, thread->pid) : NULL;

		if (!instance || poll->time_ns + latency->options->pause_threshold_ns > now_ns)
			continue;
		raw->tid = poll->tid;
		pauses_judge_gap(latency->pauses,
				 &(struct pause){
					 .kind = EVENT_STALL,
					 .time_ns = poll->time_ns,
					 .duration_ns = now_ns - poll->time_ns,
					 .labels = thread_labels_get(instance, raw),
					 .process = &instance->process,
					 .tid = poll->tid,
					 .unfinished = true,
				 });
	}
	vec_release(&polls);
	free(raw);
}

void latency_finish(struct latency *latency)
{
	const struct session_options *options = latency->options;
	thread_wait_list threads = { 0 };
	uint64_t now_ns;

	if (options->mode == MODE_CPU && !latency->pauses)
		return;
	for (int tries = 1; !settle(latency, true) && tries < FINISH_TRIES; tries++)
		usleep(FINISH_PAUSE_US);
	if (!latency->pauses)
		return;
	now_ns = clock_now();
	offcpu_threads(latency->offcpu, &threads);
	session_drain(latency->session);
	if (latency->collections)
		collections_finish(latency->collections, NULL);
	pauses_review_gil(latency->pauses, &threads, now_ns, true);
	if (options->pause_kinds & 1 << EVENT_STALL)
		report_open_stalls(latency, &threads, now_ns);
	vec_release(&threads);
}
