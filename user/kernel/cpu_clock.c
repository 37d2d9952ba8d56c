/*
 * A narrow target gets events on its own threads or cgroup, so that bystanders pay nothing. Those
 * have two faults, and when either would show, the events move to the CPUs for good:
 *
 * - A thread's event starts a whole period after the thread does. Each new thread loses half a
 *   sample, and one that lives for less than a period is never seen.
 * - Their timer is set and cancelled at each context switch, which costs as much as a sample.
 */
#include "kernel/cpu_clock.h"

#include "base/clock.h"
#include "base/log.h"
#include "bpf/abi.h"
#include "bpf/abi/pools.h"
#include "bpf/abi/ticks.h"
#include "cpu.skel.h"
#include "kernel/perf.h"
#include "kernel/refusal.h"

#define THREAD_EVENTS_MAX 256
#define BIRTHS_SLACK 8
#define SAMPLES_PER_BIRTH 50 /* fewer than this, and over 1% of them are being lost */
#define SLEEP_INTERVAL_NS (2 * NS_PER_MS)
#define SLEEPS_SLACK 50

struct cpu_clock {
	struct kernel *kernel;
	struct cpu_bpf *programs;
	uint64_t period_ns;

	perf_event_list thread_events;
	uint64_t births, taken; /* the counters, when the births were last few enough */

	struct cpu_events cpus;

	uint64_t sleeps, sleeps_ns; /* the counter, and when it was that */
};

static bool threads_attach(struct cpu_clock *clock, const pid_list *members)
{
	struct perf_event_attr attr = clock->cpus.attr;
	struct counters counters;
	pid_list tids = { 0 };
	bool whole;

	attr.inherit = true;
	vec_for_each(members, pid)
		proc_list_threads(*pid, &tids);
	whole = tids.count <= THREAD_EVENTS_MAX;
	for (size_t i = 0; whole && i < tids.count; i++) {
		int fd;

		attr.sample_period = drifting_period(clock->period_ns, i);
		fd = perf_open(attr, clock->cpus.program, tids.items[i], -1, 0);
		if (fd >= 0)
			vec_push(&clock->thread_events, fd);
		whole = fd >= 0 || fd == -ESRCH;
	}
	vec_release(&tids);

	/* A thread born since the list was made has no event, or both its own and its parent's. */
	kernel_counters(clock->kernel, &counters);
	if (!whole || counters.births)
		perf_close_all(&clock->thread_events);
	return clock->thread_events.count;
}

static bool births_would_show(struct cpu_clock *clock, const struct counters *counters)
{
	uint64_t allowed = (counters->taken - clock->taken) / SAMPLES_PER_BIRTH;

	if (counters->births - clock->births > allowed + BIRTHS_SLACK)
		return true;
	/* A long time with few births must not make up for a burst of them. */
	if (counters->births - clock->births <= allowed) {
		clock->births = counters->births;
		clock->taken = counters->taken;
	}
	return false;
}

static bool switches_would_show(struct cpu_clock *clock, const struct counters *counters,
				uint64_t now)
{
	uint64_t allowed = (now - clock->sleeps_ns) / MIN(clock->period_ns, SLEEP_INTERVAL_NS);
	uint64_t sleeps = counters->sleeps - clock->sleeps;

	clock->sleeps = counters->sleeps;
	clock->sleeps_ns = now;
	return sleeps > allowed + SLEEPS_SLACK;
}

static const char *reason_to_widen(struct cpu_clock *clock, const struct counters *counters,
				   uint64_t now)
{
	if (!clock->thread_events.count && clock->cpus.cgroup_fd < 0)
		return NULL;
	if (switches_would_show(clock, counters, now))
		return "block very often";
	if (!clock->thread_events.count)
		return NULL;
	if (counters->privileged)
		return "run a set-id program";
	return births_would_show(clock, counters) ? "start many threads or processes" : NULL;
}

static void widen(struct cpu_clock *clock, const char *reason)
{
	log_debug("the targets %s; sampling on every CPU", reason);
	clock->cpus.cgroup_fd = -1;
	cpu_events_open(&clock->cpus);
	/* These close last, or a short process could live and end between the two. */
	perf_close_all(&clock->thread_events);
}

void cpu_clock_poll(struct cpu_clock *clock, const struct counters *counters)
{
	const char *reason = reason_to_widen(clock, counters, clock_now());

	if (reason)
		widen(clock, reason);
	cpu_events_poll(&clock->cpus);
}

void cpu_clock_close(struct cpu_clock *clock)
{
	if (!clock)
		return;
	perf_close_all(&clock->thread_events);
	cpu_events_release(&clock->cpus);
	cpu_bpf__destroy(clock->programs);
	free(clock);
}

static int attach(struct cpu_clock *clock, const struct cpu_target *target, struct error *error)
{
	int err;

	clock->cpus = (struct cpu_events){
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_CPU_CLOCK,
			  .sample_period = clock->period_ns,
			  .exclude_idle = true },
		.program = bpf_program__fd(clock->programs->progs.pybpf_sample),
		.cgroup_fd = target->cgroup_fd,
		.drifting = true,
	};
	if (target->members && threads_attach(clock, target->members))
		return 0;
	err = cpu_events_open(&clock->cpus);
	return err ? refusal_explain_perf(err, error) : 0;
}

static struct cpu_bpf *load(struct kernel *kernel, struct cpu_settings wanted, struct error *error)
{
	struct cpu_bpf *programs = kernel_open_programs_for(kernel, cpu_bpf, wanted.pypy);

	if (programs)
		programs->rodata->wanted = wanted;
	if (!kernel_load(kernel, programs, error))
		return programs;
	cpu_bpf__destroy(programs);
	return NULL;
}

/* The events that threads have inherited cannot be given another program. */
int cpu_clock_add_pypy(struct cpu_clock *clock, struct error *error)
{
	struct cpu_settings wanted = clock->programs->rodata->wanted;
	struct cpu_bpf *programs;

	if (wanted.pypy)
		return 0;
	wanted.pypy = true;
	programs = load(clock->kernel, wanted, error);
	if (!programs)
		return -EINVAL;
	clock->cpus.program = bpf_program__fd(programs->progs.pybpf_sample);
	widen(clock, "start PyPy");
	cpu_bpf__destroy(clock->programs);
	clock->programs = programs;
	return 0;
}

struct cpu_clock *cpu_clock_open(struct kernel *kernel, const struct cpu_target *target,
				 struct error *error)
{
	struct cpu_clock *clock = xcalloc(1, sizeof(*clock));

	clock->kernel = kernel;
	clock->period_ns = NS_PER_S / target->rate;
	clock->sleeps_ns = clock_now();
	clock->programs = load(
		kernel,
		(struct cpu_settings){ clock->period_ns, target->native_threads, target->pypy },
		error);
	if (clock->programs && !attach(clock, target, error))
		return clock;
	cpu_clock_close(clock);
	return NULL;
}
