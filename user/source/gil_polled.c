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
	bool all_alone;	     /* each of those is the only thread of its process */
	uint64_t births;     /* the counter, before they were listed */
	uint64_t counted_ns; /* the last poll stood for the time up to here */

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

/* NULL unless the thread sleeps on a futex, in a process that has a GIL. */
static struct instance *instance_of_sleeper(const struct poller *poller,
					    const struct raw_thread *thread)
{
	struct instance *instance =
		thread->futex ? tracker_find(poller->host->tracker, thread->pid) : NULL;

	return instance && !instance->process.problem &&
			       instance->interpreter->layout.latency.gil_size
		       ? instance
		       : NULL;
}

static void count_waiters(struct poller *poller, uint64_t now_ns, uint64_t until_ns)
{
	struct source_host *host = poller->host;

	if (now_ns > poller->futexes_ns + FUTEXES_LIFE_NS) {
		table_release(&poller->futexes, free);
		poller->futexes_ns = now_ns;
	}
	vec_for_each(&poller->threads, thread) {
		struct instance *instance = instance_of_sleeper(poller, thread);
		struct sample sample = { .time_ns = now_ns,
					 .measure = &poller->measure,
					 .wait = WAIT_GIL };

		if (!instance || !waits_for_gil(poller, instance, thread))
			continue;
		sample.process = &instance->process;
		sample.count =
			until_ns - MIN(until_ns, MAX(poller->counted_ns,
						     source_first_seen(host, sample.process)));
		host->emit_total(host, &sample);
	}
}

/* A lone thread waits for no GIL, so a list of such holds until a thread or a process is new. */
static int list_threads(struct poller *poller, struct error *error)
{
	struct counters counters;
	int err;

	kernel_counters(poller->host->kernel, &counters);
	if (poller->all_alone && counters.births == poller->births) {
		poller->threads.count = 0;
		return 0;
	}
	err = tracker_list_threads(poller->host->tracker, poller->lister, &poller->threads, error);
	poller->births = counters.births;
	poller->all_alone = true;
	vec_for_each(&poller->threads, thread)
		poller->all_alone &= thread->tid == thread->pid;
	return err;
}

/* The interval varies, so that it cannot fall in step with a target's own timers. */
static uint64_t schedule(struct poller *poller, uint64_t mean_ns)
{
	uint64_t interval_ns = mean_ns * 3 / 4 + hash_number(poller->host->now()) % (mean_ns / 2);
	struct timeval wait = duration_to_timeval(interval_ns);

	evtimer_add(poller->timer, &wait);
	return interval_ns;
}

/* A poll stands for half of the interval on either side, as the two may differ tenfold. */
static void on_timer(int fd, short what, void *context)
{
	struct poller *poller = context;
	uint64_t cpu_ns = clock_thread_cpu(), now_ns = poller->host->now(), until_ns;
	uint64_t least_ns = INTERVAL_CALM_NS, paid_ns;
	struct error error;

	if (list_threads(poller, &error))
		return log_info("waits for the GIL will be missing: %s", error.text);
	vec_for_each(&poller->threads, thread)
		if (instance_of_sleeper(poller, thread))
			least_ns = INTERVAL_MIN_NS;
	paid_ns = (clock_thread_cpu() - cpu_ns) * (poller->host->period_ns / SAMPLE_COST_NS);
	until_ns = now_ns + schedule(poller, MAX(least_ns, paid_ns)) / 2;
	count_waiters(poller, now_ns, until_ns);
	poller->counted_ns = until_ns;
}

static void poller_process_started(void *source, struct instance *instance)
{
	((struct poller *)source)->all_alone = false;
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
};
