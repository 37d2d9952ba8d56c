#include "sample/gc.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gc.skel.h"
#include "sample/allowance.h"
#include "target/proc.h"

struct gc_source {
	struct gc_bpf *programs;
};

struct watchpoint {
	VEC(int) events;
};

struct gc_source *gc_source_open(struct kernel *kernel, uint64_t threshold_ns, struct error *error)
{
	struct gc_source *source = xcalloc(1, sizeof(*source));

	source->programs = gc_bpf__open();
	if (source->programs)
		source->programs->rodata->threshold_ns = threshold_ns;
	if (!kernel_load(kernel, source->programs, error))
		return source;
	gc_source_close(source);
	return NULL;
}

void gc_source_close(struct gc_source *source)
{
	if (!source)
		return;
	gc_bpf__destroy(source->programs);
	free(source);
}

void gc_source_totals(const struct gc_source *source, struct collection_totals *totals)
{
	percpu_sum(source->programs->maps.totals, totals);
}

uint64_t gc_source_refused(const struct gc_source *source)
{
	return allowance_refused(source->programs->maps.allowances);
}

/*
 * A thread has only four debug registers, so a child process, which gets a watchpoint of its own,
 * should not inherit this one too. Before Linux 5.13 it has to.
 */
static int event_open(const struct gc_source *source, int tid, uint64_t flag)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = flag,
		.bp_len = HW_BREAKPOINT_LEN_4,
		.sample_period = 1,
		.exclude_kernel = true,
		.inherit = true,
		.inherit_thread = true,
	};
	int fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC), err;

	if (fd < 0 && errno == EINVAL) {
		attr.inherit_thread = false;
		fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	}
	if (fd < 0)
		return -errno;
	if (!ioctl(fd, PERF_EVENT_IOC_SET_BPF,
		   bpf_program__fd(source->programs->progs.pybpf_collect)))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static int by_number(const void *one, const void *other)
{
	return *(const int *)one - *(const int *)other;
}

/* Covers the threads that are not in `done`, which is sorted, and then puts all in there. */
static int watchpoint_extend(struct watchpoint *watchpoint, const struct gc_source *source, int pid,
			     uint64_t flag, pid_list *done)
{
	pid_list tids = { 0 };
	int err = proc_list_threads(pid, &tids);

	vec_sort(&tids, by_number);
	for (size_t at = 0; !err && at < tids.count; at++) {
		int fd = -ESRCH;

		if (!done->count ||
		    !bsearch(&tids.items[at], done->items, done->count, sizeof(int), by_number))
			fd = event_open(source, tids.items[at], flag);
		if (fd >= 0)
			vec_push(&watchpoint->events, fd);
		else if (fd != -ESRCH)
			err = fd;
	}
	vec_release(done);
	*done = tids;
	return err;
}

struct watchpoint *watchpoint_set(const struct gc_source *source, int pid, uint64_t flag)
{
	struct watchpoint *watchpoint = xcalloc(1, sizeof(*watchpoint));
	pid_list done = { 0 };
	int err = watchpoint_extend(watchpoint, source, pid, flag, &done);

	/* A thread that was born meanwhile may have had nothing to inherit. */
	if (!err)
		watchpoint_extend(watchpoint, source, pid, flag, &done);
	vec_release(&done);
	if (!err)
		return watchpoint;
	watchpoint_clear(watchpoint);
	errno = -err;
	return NULL;
}

void watchpoint_clear(struct watchpoint *watchpoint)
{
	if (!watchpoint)
		return;
	vec_for_each(&watchpoint->events, fd)
		close(*fd);
	vec_release(&watchpoint->events);
	free(watchpoint);
}
