#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "discover/tracker.h"
#include "resolve/tasks.h"
#include "snapshot/snapshot.h"
#include "source/gc_sampled.h"
#include "source/gc_watchpoint.h"
#include "source/state.h"
#include "source/suspended.h"

#define EXPLAINED_KINDS (1 << EVENT_GIL | 1 << EVENT_STALL)

/* Searching for loops takes no more than one part in this many of a CPU. */
#define SEARCH_THRIFT 200

/* With fewer samples to a pause, collections are timed by watchpoints. */
#define ROUGH_GC_SAMPLES 5

static bool wants(const struct session_options *options, enum event_kind kind)
{
	return options->pause_kinds & 1 << kind;
}

bool latency_wants_cpu(const struct session_options *options)
{
	return options->mode == MODE_CPU || options->mode == MODE_WALL || options->pause_kinds;
}

bool latency_wants_scheduler(const struct session_options *options)
{
	return options->mode != MODE_CPU || options->gil_waits ||
	       options->pause_kinds & ~(1 << EVENT_GC);
}

/* A clock on a thread is stopped and started at each switch: more than all our hooks cost. */
bool latency_wants_cpu_clocks(const struct session_options *options)
{
	return latency_wants_scheduler(options) || options->pause_kinds;
}

bool latency_wants_gc_totals(const struct session_options *options)
{
	return options->rough_gc &&
	       options->pause_threshold_ns >= ROUGH_GC_SAMPLES * NS_PER_S / options->rate;
}

static bool counts_all_waits(const struct session_options *options)
{
	return options->mode == MODE_WALL || options->mode == MODE_OFFCPU;
}

struct latency *latency_new(struct session *session, const struct session_options *options,
			    const struct session_hooks *hooks, struct event_base *loop)
{
	struct latency *latency = xcalloc(1, sizeof(*latency));

	*latency = (struct latency){
		.session = session,
		.options = options,
		.hooks = hooks,
		.loop = loop,
		.period_ns = NS_PER_S / options->rate,
	};
	latency->detached_ns = UINT64_MAX;
	if (options->pause_kinds && hooks->pause)
		latency->pauses = pauses_new(&(struct pauses_options){
			.threshold_ns = options->pause_threshold_ns,
			.explains = options->pause_kinds & EXPLAINED_KINDS,
			.hook = hooks->pause,
			.context = hooks->context,
		});
	return latency;
}

void latency_free(struct latency *latency)
{
	if (!latency)
		return;
	suspended_stop(latency->suspended);
	offcpu_detach(latency->offcpu);
	collectors_free(latency->collectors);
	collections_free(latency->collections);
	pauses_free(latency->pauses);
	snapshot_free(latency->snapshot);
	table_release(&latency->arrivals, free);
	table_release(&latency->payments, free);
	vec_release(&latency->frames);
	free(latency);
}

uint64_t latency_effort(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void hook_polls(struct latency *latency)
{
	struct error error;

	if (latency->awaits_loop && offcpu_hook_polls(latency->offcpu, &error))
		log_info("stalls will be missing: %s", error.text);
	latency->awaits_loop = false;
}

/* The hook that finds stalls taxes the whole machine, so it waits until there can be any. */
static void search_for_loops(struct latency *latency)
{
	uint64_t start_ns = clock_now(), effort_ns;
	struct task_lister *lister;
	struct instance *instance;

	if (!latency->awaits_loop || start_ns < latency->next_search_ns)
		return;
	effort_ns = latency_effort();
	lister = task_lister_new(false);
	table_for_each(tracker_instances(session_parts(latency->session).tracker), instance) {
		struct task_list tasks = { 0 };
		struct error error;

		if (latency->awaits_loop && !instance->process.problem &&
		    task_lister_read(lister, instance, TASKS_ASYNCIO, &tasks, &error) != -ENOENT)
			hook_polls(latency);
		task_list_release(&tasks);
	}
	task_lister_free(lister);
	latency->next_search_ns = start_ns + SEARCH_THRIFT * (latency_effort() - effort_ns);
}

static int attach_scheduler(struct latency *latency, struct kernel *kernel, struct error *error)
{
	const struct session_options *options = latency->options;
	bool explains = options->pause_kinds & EXPLAINED_KINDS;
	struct wait_settings wanted = {
		.period_ns = latency->period_ns,
		.threshold_ns = options->pause_kinds ? options->pause_threshold_ns : 0,
		.samples_all = counts_all_waits(options) || explains,
		.samples_spare = options->mode == MODE_CPU && !options->gil_waits,
		.long_waits = wants(options, EVENT_WAIT) || explains,
		.gil_waits = wants(options, EVENT_GIL),
		.stalls = wants(options, EVENT_STALL),
	};

	latency->offcpu = offcpu_attach(kernel, &wanted, error);
	latency->awaits_loop = latency->offcpu && wanted.stalls;
	if (latency->offcpu)
		return 0;
	if (options->mode != MODE_CPU && !options->pause_kinds)
		return -ENOTSUP;
	log_info("waits, for the GIL or anything else, and stalls will be missing: %s",
		 error->text);
	return 0;
}

static void on_collection(void *context, const struct pause *pause)
{
	struct latency *latency = context;

	if (!collectors_have_timed(latency->collectors, pause))
		pauses_report(latency->pauses, pause);
}

static void on_missed_collection(void *context, const struct process *process)
{
	collectors_doubt(((struct latency *)context)->collectors, process);
}

/* A thread that is kept from its CPU has samples only if the scheduler is hooked. */
static void attach_collectors(struct latency *latency, struct session_parts parts)
{
	const struct session_options *options = latency->options;
	uint64_t threshold_ns = wants(options, EVENT_GC) ? options->pause_threshold_ns : 0;
	const struct instance *instance;

	if (latency_wants_gc_totals(options) && latency->offcpu)
		latency->collections = collections_new(
			&(struct collections_options){ threshold_ns, latency->period_ns, latency,
						       on_collection, on_missed_collection });
	latency->collectors = collectors_new(parts.kernel, latency->loop, threshold_ns,
					     threshold_ns && !latency->collections);
	table_for_each(tracker_instances(parts.tracker), instance)
		if (!instance->process.problem)
			collectors_add(latency->collectors, instance);
}

int latency_attach(struct latency *latency, struct error *error)
{
	const struct session_options *options = latency->options;
	struct session_parts parts = session_parts(latency->session);
	bool scheduled = latency_wants_scheduler(options);
	int err = scheduled ? attach_scheduler(latency, parts.kernel, error) : 0;

	attach_collectors(latency, parts);
	latency->detached_ns = UINT64_MAX;
	if (!scheduled)
		return 0;
	search_for_loops(latency);
	if (!err && options->mode == MODE_WALL && options->async && !options->pause_kinds)
		latency->suspended = suspended_start(latency);
	latency->attached_ns = clock_now();
	return err;
}

void latency_detach(struct latency *latency)
{
	if (!latency)
		return;
	if (latency->offcpu) {
		latency->detached_ns = clock_now();
		latency_finish(latency);
	}
	suspended_count(latency->suspended);
	suspended_stop(latency->suspended);
	latency->suspended = NULL;
	latency->awaits_loop = false;
	session_drain(latency->session);
	latency_totals(latency, &latency->totals);
	offcpu_detach(latency->offcpu);
	collectors_free(latency->collectors);
	collections_free(latency->collections);
	latency->offcpu = NULL;
	latency->collections = NULL;
	latency->collectors = NULL;
}

static void mention_no_gil(struct latency *latency, const struct instance *instance)
{
	const struct session_options *options = latency->options;
	const struct process *process = &instance->process;

	if (instance->interpreter->layout.latency.gil_size || latency->said_no_gil ||
	    !(options->mode == MODE_GIL || options->gil_only || wants(options, EVENT_GIL)))
		return;
	latency->said_no_gil = true;
	if (process->traits & TRAIT_FREE_THREADED)
		log_info("process %d runs a free-threaded build, which has no GIL", process->pid);
	else
		log_info("process %d runs %s, which has no GIL that pybpf can see", process->pid,
			 process->runtime);
}

void latency_process_started(struct latency *latency, const struct instance *instance)
{
	uint64_t now = clock_now();

	if (instance->process.problem)
		return;
	mention_no_gil(latency, instance);

	/* A new process may run a loop at any moment. */
	hook_polls(latency);
	table_insert(&latency->arrivals, hash_number(instance->process.pid),
		     xmemdup(&now, sizeof(now)));
	if (latency->collectors)
		collectors_add(latency->collectors, instance);
}

static uint64_t *arrival_of(const struct latency *latency, int pid)
{
	return table_find(&latency->arrivals, hash_number(pid), NULL, NULL);
}

void latency_process_ended(struct latency *latency, const struct instance *instance)
{
	uint64_t *arrival = arrival_of(latency, instance->process.pid);

	if (arrival)
		table_remove(&latency->arrivals, hash_number(instance->process.pid), arrival);
	free(arrival);
	if (latency->collections)
		collections_finish(latency->collections, &instance->process);
	if (latency->pauses)
		pauses_forget(latency->pauses, &instance->process);
	if (latency->collectors)
		collectors_remove(latency->collectors, instance);
	if (latency->snapshot)
		snapshot_forget(latency->snapshot, &instance->process);
}

uint64_t latency_horizon(const struct latency *latency, int pid)
{
	const uint64_t *arrival = arrival_of(latency, pid);

	return MAX(latency->attached_ns, arrival ? *arrival : 0);
}

void latency_tend(struct latency *latency, const struct counters *counters)
{
	thread_wait_list threads = { 0 };
	uint64_t now = clock_now();

	search_for_loops(latency);
	if (latency->collectors) {
		collectors_pace(latency->collectors, counters->sleeps);
		collectors_tend(latency->collectors);
	}
	if (!latency->offcpu || !latency->pauses || !pauses_have_open_gil(latency->pauses))
		return;
	offcpu_threads(latency->offcpu, &threads);
	session_drain(latency->session);
	pauses_review_gil(latency->pauses, &threads, now, false);
	vec_release(&threads);
}

void latency_tally(const struct latency *latency, struct tally *tally)
{
	tally->taken = MAX((int64_t)tally->taken + latency->surplus, 0);
}

void latency_totals(const struct latency *latency, struct pause_totals *totals)
{
	struct collection_totals collections = { 0 };

	*totals = latency->totals;
	collectors_totals(latency->collectors, &collections, &totals->left_out);
	totals->collections += collections.count;
	totals->collecting_ns += collections.duration_ns;
	if (latency->offcpu)
		totals->left_out += offcpu_refused(latency->offcpu);
}
