#include "source/gc/watched.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/gc.h"

/* A process that has just started has no interpreter yet, and will collect soon after. */
#define START_POLL_NS NS_PER_MS
#define START_WAIT_NS NS_PER_S

/* A watchpoint slows its process, so one that only places [gc] comes late and goes again. */
#define GUESSES_MAX 4
#define WATCH_NS (30 * NS_PER_S)

/* Targets that block more often than this lose over 2% to watchpoints on their threads. */
#define SLEEP_INTERVAL_NS (100 * NS_PER_US)

/* A thread that seems to collect for less than this before another does has only had its turn. */
#define GIL_TURN_NS (15 * NS_PER_MS)

#define FLAGS_MAX 64

struct watch {
	uint64_t flag;
	struct watchpoint *watchpoint; /* NULL if there was none to be had, or after the run */
	bool armed;		       /* it has had one */
};

struct collector {
	const struct instance *instance;
	VEC(struct watch) watches;
	uint64_t added_ns, armed_ns, guessed_ns;
	unsigned int guesses;
	uint32_t guessed_tid;	  /* in the collection that is going on */
	uint64_t wanted_until_ns; /* 0 while it is not */

	/* The GIL has changed hands in a collection, so its holder need not be the collector. */
	bool guess_failed;
	bool exact; /* no collection from before the watchpoints is still going on */
};

struct gc_watched {
	struct kernel *kernel;
	uint64_t threshold_ns;
	struct gc_program *program; /* without a threshold, loaded only when it is needed */
	struct table processes;
	struct event *timer;
	uint64_t sleeps, sleeps_ns; /* the counter, and when it was that */
	bool always, broken, warned;
};

static void refresh_all(struct gc_watched *watched);

static void on_timer(int fd, short what, void *watched)
{
	refresh_all(watched);
}

struct gc_watched *gc_watched_new(struct kernel *kernel, struct event_base *loop,
				  uint64_t threshold_ns, bool always)
{
	struct gc_watched *watched = xcalloc(1, sizeof(*watched));

	watched->kernel = kernel;
	watched->threshold_ns = threshold_ns;
	watched->always = always;
	watched->timer = evtimer_new(loop, on_timer, watched);

	/* Loading takes long enough for a command to get through its first collections. */
	if (threshold_ns)
		watched->program = gc_program_open(kernel, threshold_ns, &(struct error){ 0 });
	return watched;
}

static void watch_clear(struct gc_watched *watched, const struct collector *collector,
			struct watch *watch)
{
	if (watch->watchpoint)
		gc_program_unwatch(watched->program, collector->instance->process.pid, watch->flag,
				   watch->watchpoint);
}

static void collector_reset(struct gc_watched *watched, struct collector *collector)
{
	vec_for_each(&collector->watches, watch)
		watch_clear(watched, collector, watch);
	vec_release(&collector->watches);
	*collector = (struct collector){ .instance = collector->instance };
}

void gc_watched_disarm(struct gc_watched *watched)
{
	struct collector *collector;

	table_for_each(&watched->processes, collector)
		vec_for_each(&collector->watches, watch) {
			watch_clear(watched, collector, watch);
			watch->watchpoint = NULL;
		}
}

void gc_watched_free(struct gc_watched *watched)
{
	struct collector *collector;

	table_for_each(&watched->processes, collector)
		collector_reset(watched, collector);
	table_release(&watched->processes, free);
	gc_program_close(watched->program);
	event_free(watched->timer);
	free(watched);
}

static void warn(struct gc_watched *watched, int pid, const char *why)
{
	if (watched->threshold_ns && !watched->warned)
		log_info("collections of process %d will be missing: %s", pid, why);
	watched->warned = true;
}

static bool program_ready(struct gc_watched *watched, int pid)
{
	struct error error;

	if (watched->program || watched->broken)
		return !watched->broken;
	watched->program = gc_program_open(watched->kernel, watched->threshold_ns, &error);
	watched->broken = !watched->program;
	if (watched->broken)
		warn(watched, pid, error.text);
	return !watched->broken;
}

static void watch_add(struct gc_watched *watched, struct collector *collector, uint64_t flag)
{
	int pid = collector->instance->process.pid;
	struct watch watch = { .flag = flag,
			       .watchpoint = gc_program_watch(watched->program, pid, flag) };
	struct error error;

	watch.armed = watch.watchpoint;
	if (!watch.watchpoint && errno != ESRCH) {
		error_format(&error, "cannot set a hardware watchpoint: %s",
			     watchpoint_failure(errno));
		warn(watched, pid, error.text);
	}
	vec_push(&collector->watches, watch);
	collector->armed_ns = clock_now();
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

static void collector_refresh(struct gc_watched *watched, struct collector *collector)
{
	struct timeval soon = duration_to_timeval(START_POLL_NS);
	const struct instance *instance = collector->instance;
	flag_list flags = { 0 };
	size_t kept = 0;

	instance->interpreter->ops->gc_flags(instance, &flags);
	flags.count = MIN(flags.count, FLAGS_MAX);
	vec_for_each(&collector->watches, watch) {
		/* A list that was read while it changed may be empty. */
		if (flags_take(&flags, watch->flag) || !flags.count)
			collector->watches.items[kept++] = *watch;
		else
			watch_clear(watched, collector, watch);
	}
	collector->watches.count = kept;
	vec_for_each(&flags, flag)
		if (*flag && program_ready(watched, instance->process.pid))
			watch_add(watched, collector, *flag);
	if (!flags.count && !kept && clock_now() - collector->added_ns < START_WAIT_NS)
		evtimer_add(watched->timer, &soon);
	vec_release(&flags);
}

static struct collector *collector_find(const struct gc_watched *watched,
					const struct process *process)
{
	return table_find(&watched->processes, hash_number(process->pid), NULL, NULL);
}

void gc_watched_add(struct gc_watched *watched, const struct instance *instance)
{
	const struct process *process = &instance->process;
	bool always =
		watched->always || (watched->threshold_ns && process->traits & TRAIT_FREE_THREADED);
	struct collector *collector;

	if (!instance->interpreter->ops->gc_flags) {
		struct error error;

		error_format(&error, "%s does not show when it collects", process->runtime);
		warn(watched, process->pid, error.text);
		return;
	}
	if (process->traits & TRAIT_EXCLUSIVE_STORES && !always)
		return;
	if (process->traits & TRAIT_EXCLUSIVE_STORES)
		return warn(
			watched, process->pid,
			"a watchpoint would hang it\n"
			"From 3.13 on, that takes an ARMv8.1 CPU, and a Python built to use its atomics.");
	collector = xcalloc(1, sizeof(*collector));
	collector->instance = instance;
	collector->added_ns = clock_now();
	collector->wanted_until_ns = always ? UINT64_MAX : 0;
	table_insert(&watched->processes, hash_number(process->pid), collector);
	if (collector->wanted_until_ns)
		collector_refresh(watched, collector);
}

void gc_watched_remove(struct gc_watched *watched, const struct instance *instance)
{
	struct collector *collector = collector_find(watched, &instance->process);

	if (!collector)
		return;
	table_remove(&watched->processes, hash_number(instance->process.pid), collector);
	collector_reset(watched, collector);
	free(collector);
}

/* Without a GIL there is nothing to guess by. */
static bool needs_watching(const struct collector *collector)
{
	return collector->guess_failed ||
	       (collector->guesses > GUESSES_MAX &&
		collector->instance->process.traits & TRAIT_FREE_THREADED);
}

static void refresh_all(struct gc_watched *watched)
{
	uint64_t now = clock_now();
	struct collector *collector;

	table_for_each(&watched->processes, collector) {
		if (!collector->wanted_until_ns && needs_watching(collector))
			collector->wanted_until_ns = now + WATCH_NS;
		collector->guesses = 0;
		if (now < collector->wanted_until_ns)
			collector_refresh(watched, collector);
		else if (collector->wanted_until_ns)
			collector_reset(watched, collector);
	}
}

void gc_watched_poll(struct gc_watched *watched, uint64_t sleeps)
{
	uint64_t now = clock_now(), allowed = (now - watched->sleeps_ns) / SLEEP_INTERVAL_NS;

	if (watched->always && watched->program && watched->sleeps &&
	    sleeps - watched->sleeps > allowed * MAX(watched->processes.count, 1))
		gc_program_widen(watched->program);
	watched->sleeps = sleeps;
	watched->sleeps_ns = now;
	if (watched->program)
		gc_program_poll(watched->program);
	refresh_all(watched);
}

static bool was_armed(const struct collector *collector, uint64_t time_ns)
{
	vec_for_each(&collector->watches, watch)
		if (!watch->armed)
			return false;
	return collector->armed_ns && time_ns > collector->armed_ns;
}

bool gc_watched_confirms(struct gc_watched *watched, const struct instance *instance,
			 const struct raw_sample *raw)
{
	struct collector *collector = collector_find(watched, &instance->process);
	bool guessed = raw->flags & SAMPLE_GC_GUESSED, holds_gil = raw->flags & SAMPLE_HOLDS_GIL;

	if (!collector)
		return true;
	collector->guesses += guessed;
	if (guessed && holds_gil && collector->guessed_tid != raw->tid) {
		if (collector->guessed_tid && raw->time_ns - collector->guessed_ns < GIL_TURN_NS)
			collector->guess_failed = true;
		collector->guessed_ns = raw->time_ns;
	}
	if (holds_gil)
		collector->guessed_tid = guessed ? raw->tid : 0;
	if (!guessed && collector->armed_ns && raw->time_ns > collector->armed_ns)
		collector->exact = was_armed(collector, raw->time_ns);
	return !guessed || !(collector->exact || collector->guess_failed);
}

void gc_watched_stop_guessing(struct gc_watched *watched, const struct process *process)
{
	struct collector *collector = collector_find(watched, process);

	if (collector)
		collector->guess_failed = true;
}

bool gc_watched_has_timed(const struct gc_watched *watched, const struct thread_event *event)
{
	const struct collector *collector = collector_find(watched, event->process);

	return collector && was_armed(collector, event->time_ns);
}

void gc_watched_totals(const struct gc_watched *watched, struct event_totals *totals)
{
	if (watched->program)
		gc_program_totals(watched->program, totals);
}
