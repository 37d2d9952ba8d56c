/*
 * How long each process's threads wait for the GIL, in all. A hook on the scheduler would slow each
 * context switch of the machine, so this looks now and then at which threads are asleep on a GIL.
 */
#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/thread_list.h"
#include "source/source.h"

#define INTERVAL_MIN_NS (20 * NS_PER_MS)
#define INTERVAL_CALM_NS (250 * NS_PER_MS) /* while no thread at all is asleep on a futex */

/* The polls take about as much CPU as this much in each period, which is the price of a sample. */
#define SAMPLE_COST_NS (25 * NS_PER_US)

#define FUTEXES_LIFE_NS (5 * NS_PER_S)

struct poller {
	struct source_host *host;
	struct measure measure;
	struct event *timer;
	struct thread_lister *lister;
	raw_thread_list threads;
	uint64_t polled_ns;

	/* A lone thread waits for no GIL, so the polls stop until a thread or a process is new. */
	bool stopped;
	uint64_t births;

	/* The GIL, or 0, for each futex of late. To find out can take several reads. */
	struct table futexes;
	uint64_t futexes_ns;
};

static uint64_t gil_at(struct poller *poller, const struct instance *instance, uint64_t futex)
{
	uint64_t hash = hash_number(hash_number(futex) + instance->process.pid);
	uint64_t *known = table_find(&poller->futexes, hash, NULL, NULL), gil;

	if (known)
		return *known;
	gil = instance->interpreter->ops->gil_at(instance, futex);
	table_insert(&poller->futexes, hash, xmemdup(&gil, sizeof(gil)));
	return gil;
}

/* One that has been woken waits for a CPU, unless that would be of no use to it. */
static bool waits_for_gil(struct poller *poller, const struct instance *instance,
			  const struct raw_thread *thread)
{
	uint64_t gil = gil_at(poller, instance, thread->futex);
	int locked = 0;

	if (gil && thread->state == 'R')
		memory_read(&instance->memory,
			    gil + instance->interpreter->layout.latency.gil_locked, &locked,
			    sizeof(locked));
	return gil && (thread->state == 'S' || locked > 0);
}

/* Gives each waiter the time since the last poll. Returns whether any thread sleeps on a futex. */
static bool count_waiters(struct poller *poller, uint64_t now_ns)
{
	struct source_host *host = poller->host;
	bool any = false;

	vec_for_each(&poller->threads, thread) {
		struct instance *instance =
			thread->futex ? tracker_find(host->tracker, thread->pid) : NULL;
		struct sample sample = { .time_ns = now_ns,
					 .measure = &poller->measure,
					 .wait = WAIT_GIL };

		if (!instance || instance->process.problem ||
		    !instance->interpreter->layout.latency.gil_size)
			continue;
		any = true;
		sample.process = &instance->process;
		sample.count = now_ns - MIN(now_ns, MAX(poller->polled_ns,
							source_first_seen(host, sample.process)));
		if (waits_for_gil(poller, instance, thread))
			host->emit_total(host, &sample);
	}
	return any;
}

static bool has_second_thread(const raw_thread_list *threads)
{
	vec_for_each(threads, thread)
		if (thread->tid != thread->pid)
			return true;
	return false;
}

/* The interval varies, so that it cannot fall in step with a target's own timers. */
static void schedule(struct poller *poller, uint64_t interval_ns)
{
	struct timeval wait = duration_to_timeval(
		interval_ns * 3 / 4 + hash_number(poller->host->now()) % (interval_ns / 2));

	evtimer_add(poller->timer, &wait);
}

static void on_timer(int fd, short what, void *context)
{
	struct poller *poller = context;
	uint64_t cpu_ns = clock_thread_cpu(), now_ns = poller->host->now(), least_ns;
	struct error error;

	if (tracker_list_threads(poller->host->tracker, poller->lister, &poller->threads, &error))
		return log_info("waits for the GIL will be missing: %s", error.text);
	if (now_ns > poller->futexes_ns + FUTEXES_LIFE_NS) {
		table_release(&poller->futexes, free);
		poller->futexes_ns = now_ns;
	}
	least_ns = count_waiters(poller, now_ns) ? INTERVAL_MIN_NS : INTERVAL_CALM_NS;
	poller->polled_ns = now_ns;
	cpu_ns = clock_thread_cpu() - cpu_ns;
	poller->stopped = !has_second_thread(&poller->threads);
	poller->births = poller->host->counters.births;
	if (!poller->stopped)
		schedule(poller,
			 MAX(least_ns, cpu_ns * (poller->host->period_ns / SAMPLE_COST_NS)));
}

static void poller_resume(struct poller *poller)
{
	if (!poller->stopped)
		return;
	poller->stopped = false;
	schedule(poller, INTERVAL_MIN_NS);
}

static void poller_process_started(void *source, struct instance *instance)
{
	poller_resume(source);
}

static bool poller_after_drain(void *source, enum flush why)
{
	struct poller *poller = source;

	if (why != FLUSH_TICK || !poller->stopped)
		return true;
	if (poller->births == poller->host->counters.births)
		poller->polled_ns = poller->host->now();
	else
		poller_resume(poller);
	return true;
}

static void *poller_open(struct source_host *host, struct error *error)
{
	struct poller *poller = xcalloc(1, sizeof(*poller));

	poller->host = host;
	poller->measure = mode_measure(MODE_GIL, 1);
	poller->timer = evtimer_new(host->loop, on_timer, poller);
	poller->lister = thread_lister_open(host->kernel, error);
	if (poller->lister)
		schedule(poller, INTERVAL_MIN_NS);
	else
		log_info("waits for the GIL will be missing: %s", error->text);
	return poller;
}

static void poller_close(void *source)
{
	struct poller *poller = source;

	event_free(poller->timer);
	thread_lister_close(poller->lister);
	vec_release(&poller->threads);
	table_release(&poller->futexes, free);
	free(poller);
}

const struct source_ops source_gil_polled = {
	.open = poller_open,
	.close = poller_close,
	.process_started = poller_process_started,
	.after_drain = poller_after_drain,
};
