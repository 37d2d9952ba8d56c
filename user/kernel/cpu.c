/*
 * A narrow target gets events on its own threads or cgroup, so that bystanders pay nothing. Those
 * have two faults, and when either would show, the events move to the CPUs for good:
 *
 * - A thread's event starts a whole period after the thread does. Each new thread loses half a
 *   sample, and one that lives for less than a period is never seen.
 * - Their timer is set and cancelled at each context switch, which costs as much as a sample.
 */
#include "kernel/cpu.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "bpf/abi.h"
#include "cpu.skel.h"
#include "kernel/hotplug.h"
#include "kernel/refusal.h"

#define THREAD_EVENTS_MAX 256
#define BIRTHS_FORGIVEN 8
#define SAMPLES_PER_BIRTH 50 /* fewer than this, and over 1% of them are being lost */
#define SLEEP_INTERVAL_NS (2 * NS_PER_MS)
#define SLEEPS_FORGIVEN 50

struct cpu_source {
	struct kernel *kernel;
	struct cpu_bpf *programs;
	uint64_t period_ns;

	VEC(int) thread_events;
	uint64_t births, taken; /* the counters, when there was last no debt of samples */

	int *cpu_events; /* by CPU; -1 where there is none */
	int cgroup_fd;
	struct hotplug *hotplug;
	bool cpus_lack_events; /* for want of descriptors or memory, so it is worth trying again */

	uint64_t sleeps, tended_ns; /* the counter, and when it was that */
};

static int event_open(const struct cpu_source *cpu, int task, int processor, unsigned long flags)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = cpu->period_ns,
		.exclude_idle = true,
		.inherit = processor < 0,
	};
	int fd = syscall(SYS_perf_event_open, &attr, task, processor, -1,
			 flags | PERF_FLAG_FD_CLOEXEC);
	int err;

	if (fd < 0)
		return errno == EACCES ? -EPERM : -errno;
	if (!ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(cpu->programs->progs.pybpf_sample)))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static void threads_detach(struct cpu_source *cpu)
{
	vec_for_each(&cpu->thread_events, fd)
		close(*fd);
	vec_release(&cpu->thread_events);
}

static bool threads_attach(struct cpu_source *cpu, const pid_list *members)
{
	struct counters counters;
	pid_list tids = { 0 };
	bool whole;

	vec_for_each(members, pid)
		proc_list_threads(*pid, &tids);
	whole = tids.count <= THREAD_EVENTS_MAX;
	for (size_t i = 0; whole && i < tids.count; i++) {
		int fd = event_open(cpu, tids.items[i], -1, 0);

		if (fd >= 0)
			vec_push(&cpu->thread_events, fd);
		whole = fd >= 0 || fd == -ESRCH;
	}
	vec_release(&tids);

	/* A thread born since the list was made has no event, or both its own and its parent's. */
	kernel_counters(cpu->kernel, &counters);
	if (!whole || counters.births)
		threads_detach(cpu);
	return cpu->thread_events.count;
}

/* Opens the events that are missing. A CPU that is offline has none. */
static int cpus_attach(struct cpu_source *cpu)
{
	if (!cpu->hotplug)
		cpu->hotplug = hotplug_watch();
	for (int at = 0; at < kernel_cpu_count(cpu->kernel); at++) {
		int fd = cpu->cpu_events[at];

		if (fd < 0 && cpu->cgroup_fd >= 0)
			fd = event_open(cpu, cpu->cgroup_fd, at, PERF_FLAG_PID_CGROUP);
		/* The perf_event controller may be on a v1 hierarchy. */
		if (fd < 0)
			fd = event_open(cpu, -1, at, 0);
		if (fd < 0 && fd != -ENODEV)
			return fd;
		cpu->cpu_events[at] = MAX(fd, -1);
	}
	return 0;
}

static void cpus_detach(struct cpu_source *cpu)
{
	for (int at = 0; at < kernel_cpu_count(cpu->kernel); at++) {
		if (cpu->cpu_events[at] >= 0)
			close(cpu->cpu_events[at]);
		cpu->cpu_events[at] = -1;
	}
}

static bool births_would_show(struct cpu_source *cpu, const struct counters *counters)
{
	uint64_t paid_for = (counters->taken - cpu->taken) / SAMPLES_PER_BIRTH;

	if (counters->births - cpu->births > paid_for + BIRTHS_FORGIVEN)
		return true;
	/* A long quiet past does not excuse a storm. */
	if (counters->births - cpu->births <= paid_for) {
		cpu->births = counters->births;
		cpu->taken = counters->taken;
	}
	return false;
}

static bool switches_would_show(struct cpu_source *cpu, const struct counters *counters,
				uint64_t now)
{
	uint64_t allowed = (now - cpu->tended_ns) / MIN(cpu->period_ns, SLEEP_INTERVAL_NS);
	uint64_t sleeps = counters->sleeps - cpu->sleeps;

	cpu->sleeps = counters->sleeps;
	cpu->tended_ns = now;
	return sleeps > allowed + SLEEPS_FORGIVEN;
}

static const char *reason_to_widen(struct cpu_source *cpu, const struct counters *counters,
				   uint64_t now)
{
	if (!cpu->thread_events.count && cpu->cgroup_fd < 0)
		return NULL;
	if (switches_would_show(cpu, counters, now))
		return "block very often";
	if (!cpu->thread_events.count)
		return NULL;
	if (counters->privileged)
		return "run a set-id program";
	return births_would_show(cpu, counters) ? "start many threads or processes" : NULL;
}

void cpu_source_tend(struct cpu_source *cpu, const struct counters *counters)
{
	const char *reason;

	if (!cpu)
		return;
	reason = reason_to_widen(cpu, counters, clock_now());
	if (reason) {
		log_debug("the targets %s; sampling on every CPU", reason);
		threads_detach(cpu);
		cpus_detach(cpu);
		cpu->cgroup_fd = -1;
	} else if (hotplug_happened(cpu->hotplug)) {
		cpus_detach(cpu);
	} else if (!cpu->cpus_lack_events) {
		return;
	}
	cpu->cpus_lack_events = cpus_attach(cpu);
}

void cpu_source_close(struct cpu_source *cpu)
{
	if (!cpu)
		return;
	threads_detach(cpu);
	cpus_detach(cpu);
	hotplug_close(cpu->hotplug);
	cpu_bpf__destroy(cpu->programs);
	free(cpu->cpu_events);
	free(cpu);
}

struct cpu_source *cpu_source_open(struct kernel *kernel, const struct cpu_target *target,
				   struct error *error)
{
	struct cpu_source *cpu = xcalloc(1, sizeof(*cpu));
	int err;

	cpu->kernel = kernel;
	cpu->period_ns = NS_PER_S / target->rate;
	cpu->cgroup_fd = target->cgroup_fd;
	cpu->tended_ns = clock_now();
	cpu->cpu_events = xcalloc(kernel_cpu_count(kernel), sizeof(int));
	for (int at = 0; at < kernel_cpu_count(kernel); at++)
		cpu->cpu_events[at] = -1;

	cpu->programs = cpu_bpf__open_opts(btf_open_options());
	err = kernel_load(kernel, cpu->programs, error);
	if (!err && !(target->members && threads_attach(cpu, target->members))) {
		err = cpus_attach(cpu);
		if (err)
			refusal_explain(err, "open a perf event", error);
	}
	if (!err)
		return cpu;
	cpu_source_close(cpu);
	return NULL;
}
