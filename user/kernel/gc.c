/*
 * While a watchpoint is set, a CPU may copy memory several times more slowly: AMD's give up their
 * fast string instructions. So it goes on the target's threads, and nobody else pays.
 *
 * There it is loaded and unloaded at each switch, which in a virtual machine takes microseconds.
 * For targets that switch so often that this would show, the first addresses are watched on every
 * CPU instead, for as long as no other process turns out to write there too.
 */
#include "kernel/gc.h"

#include <bpf/bpf.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "gc.skel.h"
#include "kernel/hotplug.h"
#include "kernel/percpu.h"
#include "kernel/stepping.h"
#include "target/proc.h"

/* Of a CPU's four debug registers. The others are left to threads, and to debuggers. */
#define WIDE_MAX 2

/* Between two calls of gc_source_tend(). */
#define STRAYS_FORGIVEN 16

typedef VEC(int) event_list;

struct wide {
	uint64_t flag;
	size_t users;
	event_list events;
};

struct gc_source {
	struct gc_bpf *programs;
	int cpu_count;
	struct wide wide[WIDE_MAX];
	bool wide_is_wanted, wide_is_over;
	uint64_t strays;
	struct hotplug *hotplug;
	VEC(struct watchpoint *) watchpoints;
};

struct watchpoint {
	struct gc_source *source;
	struct collector_key key;
	struct wide *wide; /* or else it has... */
	event_list events;
};

void gc_source_close(struct gc_source *source)
{
	if (!source)
		return;
	hotplug_close(source->hotplug);
	gc_bpf__destroy(source->programs);
	vec_release(&source->watchpoints);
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
static int event_open(const struct gc_source *source, int tid, int cpu, uint64_t flag)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = flag,
		.bp_len = HW_BREAKPOINT_LEN_4,
		.sample_period = 1,
		.exclude_kernel = true,
		.inherit = cpu < 0,
		.inherit_thread = cpu < 0,
	};
	int fd = syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC), err;

	if (fd < 0 && errno == EINVAL) {
		attr.inherit_thread = false;
		fd = syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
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

static void events_close(event_list *events)
{
	vec_for_each(events, fd)
		close(*fd);
	vec_release(events);
}

static bool wide_open(const struct gc_source *source, struct wide *wide, uint64_t flag)
{
	wide->flag = flag;
	for (int cpu = 0; cpu < source->cpu_count; cpu++) {
		int fd = event_open(source, -1, cpu, flag);

		if (fd >= 0) {
			vec_push(&wide->events, fd);
		} else if (fd != -ENODEV) {
			events_close(&wide->events);
			return false;
		}
	}
	return true;
}

static struct wide *wide_join(struct gc_source *source, uint64_t flag)
{
	struct wide *chosen = NULL;

	for (struct wide *wide = source->wide; wide < source->wide + WIDE_MAX; wide++)
		if (wide->users ? wide->flag == flag : !chosen)
			chosen = wide;
	if (!source->wide_is_wanted || source->wide_is_over || !chosen ||
	    !(chosen->users || wide_open(source, chosen, flag)))
		return NULL;
	chosen->users++;
	return chosen;
}

static void wide_leave(struct watchpoint *watchpoint)
{
	if (watchpoint->wide && !--watchpoint->wide->users)
		events_close(&watchpoint->wide->events);
	watchpoint->wide = NULL;
}

static int check_stepping(const struct gc_source *source, struct error *error)
{
	static volatile int flag;
	int event = WATCHPOINTS_TRAP_EARLY ? event_open(source, 0, -1, (uintptr_t)&flag) : -1;
	bool stepped = event < 0 || watchpoint_is_stepped_over(event, &flag);

	if (event >= 0)
		close(event);
	return stepped ? 0
		       : error_set(error, -ENOTSUP,
				   "a watchpoint would hang it on this kernel\n"
				   "On arm64 they need Linux 6.6, 6.1.55, 5.15.133 or 5.10.197.");
}

struct gc_source *gc_source_open(struct kernel *kernel, uint64_t threshold_ns, struct error *error)
{
	struct gc_source *source = xcalloc(1, sizeof(*source));

	source->cpu_count = kernel_cpu_count(kernel);
	/* There, one that spans a CPU could hang a stranger that uses the same address. */
	source->wide_is_over = WATCHPOINTS_TRAP_EARLY;
	source->programs = gc_bpf__open_opts(btf_open_options());
	if (source->programs)
		source->programs->rodata->threshold_ns = threshold_ns;
	if (!kernel_load(kernel, source->programs, error) && !check_stepping(source, error))
		return source;
	gc_source_close(source);
	return NULL;
}

static int by_number(const void *one, const void *other)
{
	return *(const int *)one - *(const int *)other;
}

/* Covers the threads that are not in `done`, which is sorted, and then puts all in there. */
static int threads_extend(struct watchpoint *watchpoint, pid_list *done)
{
	pid_list tids = { 0 };
	int err = proc_list_threads((int)watchpoint->key.pid, &tids);

	vec_sort(&tids, by_number);
	for (size_t at = 0; !err && at < tids.count; at++) {
		int tid = tids.items[at], fd = -ESRCH;

		if (!done->count ||
		    !bsearch(&tid, done->items, done->count, sizeof(tid), by_number))
			fd = event_open(watchpoint->source, tid, -1, watchpoint->key.flag);
		if (fd >= 0)
			vec_push(&watchpoint->events, fd);
		else if (fd != -ESRCH)
			err = fd;
	}
	vec_release(done);
	*done = tids;
	return err;
}

static int threads_cover(struct watchpoint *watchpoint)
{
	pid_list done = { 0 };
	int err = threads_extend(watchpoint, &done);

	/* A thread that was born meanwhile may have had nothing to inherit. */
	if (!err)
		threads_extend(watchpoint, &done);
	vec_release(&done);
	return err;
}

void gc_source_widen(struct gc_source *source)
{
	if (source->wide_is_wanted || source->wide_is_over)
		return;
	log_debug("the targets switch very often; watching collectors on every CPU");
	source->wide_is_wanted = true;
	source->hotplug = hotplug_watch();
	vec_for_each(&source->watchpoints, each) {
		(*each)->wide = wide_join(source, (*each)->key.flag);
		if ((*each)->wide)
			events_close(&(*each)->events);
	}
}

void gc_source_tend(struct gc_source *source)
{
	uint64_t strays = source->programs->bss->strays - source->strays;
	bool lost = hotplug_happened(source->hotplug);

	source->strays += strays;
	if (!source->wide_is_wanted || source->wide_is_over || (!lost && strays <= STRAYS_FORGIVEN))
		return;
	log_debug("%s; watching threads instead",
		  lost ? "a CPU has gone or come"
		       : "another process writes where a collector is watched");
	source->wide_is_over = true;
	vec_for_each(&source->watchpoints, each) {
		if ((*each)->wide && !threads_cover(*each))
			wide_leave(*each);
		else if ((*each)->wide)
			events_close(&(*each)->events);
	}
}

struct watchpoint *watchpoint_set(struct gc_source *source, int pid, uint64_t flag)
{
	static const struct collection_state resting;
	struct watchpoint *watchpoint = xcalloc(1, sizeof(*watchpoint));
	int err;

	*watchpoint = (struct watchpoint){ .source = source, .key = { flag, pid } };
	vec_push(&source->watchpoints, watchpoint);
	err = bpf_map_update_elem(bpf_map__fd(source->programs->maps.collections), &watchpoint->key,
				  &resting, BPF_ANY);
	if (!err)
		watchpoint->wide = wide_join(source, flag);
	if (!err && !watchpoint->wide)
		err = threads_cover(watchpoint);
	if (!err)
		return watchpoint;
	watchpoint_clear(watchpoint);
	errno = -err;
	return NULL;
}

void watchpoint_clear(struct watchpoint *watchpoint)
{
	struct gc_source *source;

	if (!watchpoint)
		return;
	source = watchpoint->source;
	wide_leave(watchpoint);
	events_close(&watchpoint->events);
	bpf_map_delete_elem(bpf_map__fd(source->programs->maps.collections), &watchpoint->key);
	vec_for_each(&source->watchpoints, each)
		if (*each == watchpoint)
			*each = source->watchpoints.items[--source->watchpoints.count];
	free(watchpoint);
}
