#include "source/gc_watchpoint.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/gc.h"

/* A process that has just started has no interpreter yet, and will collect soon after. */
#define START_POLL_NS NS_PER_MS
#define START_PATIENCE_NS NS_PER_S

/* A watchpoint slows its process, so one that only serves to place [gc] comes late and goes again.
 */
#define GUESSES_FORGIVEN 4
#define LEASE_NS (30 * NS_PER_S)

/* Targets that block more often than this lose over 2% to watchpoints on their threads. */
#define SLEEP_INTERVAL_NS (100 * NS_PER_US)

/* A thread that seems to collect for less than this before another does has only had its turn. */
#define GIL_TURN_NS (15 * NS_PER_MS)

#define FLAGS_MAX 64

struct watch {
	uint64_t flag;
	struct watchpoint *watchpoint; /* NULL if there was none to be had */
};

struct watched {
	const struct instance *instance;
	VEC(struct watch) watches;
	uint64_t added_ns, armed_ns, guessed_ns;
	unsigned int guesses;
	uint32_t guessed_tid;	  /* in the collection that is going on */
	uint64_t wanted_until_ns; /* 0 while it is not */

	/* The GIL has changed hands in a collection, so its holder need not be the collector. */
	bool doubted;
	bool exact; /* no collection from before the watchpoints is still going on */
};

struct collectors {
	struct kernel *kernel;
	uint64_t threshold_ns;
	struct gc_source *source; /* without a threshold, loaded only when it is needed */
	struct table processes;
	struct event *timer;
	uint64_t sleeps, paced_ns; /* the counter, and when it was that */
	bool always, broken, warned;
};

static void on_timer(int fd, short what, void *collectors)
{
	collectors_tend(collectors);
}

struct collectors *collectors_new(struct kernel *kernel, struct event_base *loop,
				  uint64_t threshold_ns, bool always)
{
	struct collectors *collectors = xcalloc(1, sizeof(*collectors));

	collectors->kernel = kernel;
	collectors->threshold_ns = threshold_ns;
	collectors->always = always;
	collectors->timer = evtimer_new(loop, on_timer, collectors);

	/* Loading takes long enough for a command to get through its first collections. */
	if (threshold_ns)
		collectors->source = gc_source_open(kernel, threshold_ns, &(struct error){ 0 });
	return collectors;
}

static void watched_reset(struct watched *watched)
{
	vec_for_each(&watched->watches, watch)
		watchpoint_clear(watch->watchpoint);
	vec_release(&watched->watches);
	*watched = (struct watched){ .instance = watched->instance };
}

static void watched_free(void *watched)
{
	watched_reset(watched);
	free(watched);
}

void collectors_free(struct collectors *collectors)
{
	if (!collectors)
		return;
	table_release(&collectors->processes, watched_free);
	gc_source_close(collectors->source);
	event_free(collectors->timer);
	free(collectors);
}

static void warn(struct collectors *collectors, int pid, const char *why)
{
	if (collectors->threshold_ns && !collectors->warned)
		log_info("collections of process %d will be missing: %s", pid, why);
	collectors->warned = true;
}

static bool source_ready(struct collectors *collectors, int pid)
{
	struct error error;

	if (collectors->source || collectors->broken)
		return !collectors->broken;
	collectors->source = gc_source_open(collectors->kernel, collectors->threshold_ns, &error);
	collectors->broken = !collectors->source;
	if (collectors->broken)
		warn(collectors, pid, error.text);
	return !collectors->broken;
}

static void watch_add(struct collectors *collectors, struct watched *watched, uint64_t flag)
{
	int pid = watched->instance->process.pid;
	struct watch watch = { flag, watchpoint_set(collectors->source, pid, flag) };
	struct error error;

	if (!watch.watchpoint && errno != ESRCH) {
		error_format(&error, "cannot set a hardware watchpoint: %s",
			     errno == ENOSPC ? "none is free\nEach interpreter needs one of a "
					       "thread's few, and debuggers use them too."
					     : strerror(errno));
		warn(collectors, pid, error.text);
	}
	vec_push(&watched->watches, watch);
	watched->armed_ns = clock_now();
}

/* Takes `flag` off the list, if it is on it. */
static bool flags_take(flag_list *flags, uint64_t flag)
{
	vec_for_each(flags, item) {
		if (*item == flag) {
			*item = 0;
			return true;
		}
	}
	return false;
}

static void watched_refresh(struct collectors *collectors, struct watched *watched)
{
	struct timeval soon = duration_to_timeval(START_POLL_NS);
	const struct instance *instance = watched->instance;
	flag_list flags = { 0 };
	size_t kept = 0;

	instance->interpreter->ops->gc_flags(instance, &flags);
	flags.count = MIN(flags.count, FLAGS_MAX);
	vec_for_each(&watched->watches, watch) {
		/* A list that was read while it changed may be empty. */
		if (flags_take(&flags, watch->flag) || !flags.count)
			watched->watches.items[kept++] = *watch;
		else
			watchpoint_clear(watch->watchpoint);
	}
	watched->watches.count = kept;
	vec_for_each(&flags, flag)
		if (*flag && source_ready(collectors, instance->process.pid))
			watch_add(collectors, watched, *flag);
	if (!flags.count && !kept && clock_now() - watched->added_ns < START_PATIENCE_NS)
		evtimer_add(collectors->timer, &soon);
	vec_release(&flags);
}

static struct watched *watched_find(const struct collectors *collectors,
				    const struct process *process)
{
	return table_find(&collectors->processes, hash_number(process->pid), NULL, NULL);
}

void collectors_add(struct collectors *collectors, const struct instance *instance)
{
	const struct process *process = &instance->process;
	bool always = collectors->always ||
		      (collectors->threshold_ns && process->traits & TRAIT_FREE_THREADED);
	struct watched *watched;

	if (!instance->interpreter->ops->gc_flags) {
		struct error error;

		error_format(&error, "%s does not show when it collects", process->runtime);
		warn(collectors, process->pid, error.text);
		return;
	}
	if (process->traits & TRAIT_EXCLUSIVE_STORES && !always)
		return;
	if (process->traits & TRAIT_EXCLUSIVE_STORES)
		return warn(
			collectors, process->pid,
			"a watchpoint would hang it\n"
			"From 3.13 on, that takes an ARMv8.1 CPU, and a Python built to use its atomics.");
	watched = xcalloc(1, sizeof(*watched));
	watched->instance = instance;
	watched->added_ns = clock_now();
	watched->wanted_until_ns = always ? UINT64_MAX : 0;
	table_insert(&collectors->processes, hash_number(process->pid), watched);
	if (watched->wanted_until_ns)
		watched_refresh(collectors, watched);
}

void collectors_remove(struct collectors *collectors, const struct instance *instance)
{
	struct watched *watched = watched_find(collectors, &instance->process);

	if (!watched)
		return;
	table_remove(&collectors->processes, hash_number(instance->process.pid), watched);
	watched_free(watched);
}

/* Without a GIL there is nothing to guess by. */
static bool needs_watching(const struct watched *watched)
{
	return watched->doubted || (watched->guesses > GUESSES_FORGIVEN &&
				    watched->instance->process.traits & TRAIT_FREE_THREADED);
}

void collectors_tend(struct collectors *collectors)
{
	uint64_t now = clock_now();
	struct watched *watched;

	if (collectors->source)
		gc_source_tend(collectors->source);
	table_for_each(&collectors->processes, watched) {
		if (!watched->wanted_until_ns && needs_watching(watched))
			watched->wanted_until_ns = now + LEASE_NS;
		watched->guesses = 0;
		if (now < watched->wanted_until_ns)
			watched_refresh(collectors, watched);
		else if (watched->wanted_until_ns)
			watched_reset(watched);
	}
}

void collectors_pace(struct collectors *collectors, uint64_t sleeps)
{
	uint64_t now = clock_now(), allowed = (now - collectors->paced_ns) / SLEEP_INTERVAL_NS;

	if (collectors->always && collectors->source && collectors->sleeps &&
	    sleeps - collectors->sleeps > allowed * MAX(collectors->processes.count, 1))
		gc_source_widen(collectors->source);
	collectors->sleeps = sleeps;
	collectors->paced_ns = now;
}

static bool was_armed(const struct watched *watched, uint64_t time_ns)
{
	vec_for_each(&watched->watches, watch)
		if (!watch->watchpoint)
			return false;
	return watched->armed_ns && time_ns > watched->armed_ns;
}

bool collectors_vouch(struct collectors *collectors, const struct instance *instance,
		      const struct raw_sample *raw)
{
	struct watched *watched = watched_find(collectors, &instance->process);
	bool guessed = raw->flags & SAMPLE_GC_GUESSED, holds_gil = raw->flags & SAMPLE_HOLDS_GIL;

	if (!watched)
		return true;
	watched->guesses += guessed;
	if (guessed && holds_gil && watched->guessed_tid != raw->tid) {
		if (watched->guessed_tid && raw->time_ns - watched->guessed_ns < GIL_TURN_NS)
			watched->doubted = true;
		watched->guessed_ns = raw->time_ns;
	}
	if (holds_gil)
		watched->guessed_tid = guessed ? raw->tid : 0;
	if (!guessed && watched->armed_ns && raw->time_ns > watched->armed_ns)
		watched->exact = was_armed(watched, raw->time_ns);
	return !guessed || !(watched->exact || watched->doubted);
}

void collectors_doubt(struct collectors *collectors, const struct process *process)
{
	struct watched *watched = watched_find(collectors, process);

	if (watched)
		watched->doubted = true;
}

bool collectors_have_timed(const struct collectors *collectors, const struct pause *pause)
{
	const struct watched *watched = watched_find(collectors, pause->process);

	return watched && was_armed(watched, pause->time_ns);
}

void collectors_totals(const struct collectors *collectors, struct collection_totals *totals,
		       uint64_t *refused)
{
	struct collection_totals own;

	if (!collectors || !collectors->source)
		return;
	gc_source_totals(collectors->source, &own);
	totals->count += own.count;
	totals->duration_ns += own.duration_ns;
	*refused += gc_source_refused(collectors->source);
}
