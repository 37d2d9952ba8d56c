#include "kernel/perf.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bpf/abi/ticks.h"
#include "kernel/hotplug.h"
#include "kernel/perf_syscall.h"

int perf_open(struct perf_event_attr attr, int program, int task, int cpu, unsigned long flags)
{
	int fd = perf_syscall(&attr, task, cpu, flags), err;

	if (fd < 0)
		return fd == -EACCES ? -EPERM : fd;
	if (!ioctl(fd, PERF_EVENT_IOC_SET_BPF, program))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

void perf_close_all(perf_event_list *events)
{
	vec_for_each(events, fd)
		close(*fd);
	vec_release(events);
}

int cpu_events_open(struct cpu_events *events)
{
	int cpus = libbpf_num_possible_cpus(), err = 0;

	perf_close_all(&events->events);
	if (!events->hotplug)
		events->hotplug = hotplug_watch();
	for (int cpu = 0; cpu < cpus && !err; cpu++) {
		struct perf_event_attr attr = events->attr;
		int fd = -EINVAL;

		if (events->drifting)
			attr.sample_period = drifting_period(attr.sample_period, cpu);
		if (events->cgroup_fd >= 0)
			fd = perf_open(attr, events->program, events->cgroup_fd, cpu,
				       PERF_FLAG_PID_CGROUP);
		/* The perf_event controller may be on a v1 hierarchy. */
		if (fd < 0)
			fd = perf_open(attr, events->program, -1, cpu, 0);
		if (fd >= 0)
			vec_push(&events->events, fd);
		else if (fd != -ENODEV) /* the CPU is off line */
			err = fd;
	}
	events->incomplete = err;
	return err;
}

void cpu_events_poll(struct cpu_events *events)
{
	if (hotplug_happened(events->hotplug) || events->incomplete)
		cpu_events_open(events);
}

void cpu_events_release(struct cpu_events *events)
{
	perf_close_all(&events->events);
	hotplug_close(events->hotplug);
	events->hotplug = NULL;
}
