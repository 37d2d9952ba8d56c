/*
 * While a watchpoint is set, a CPU may copy memory several times more slowly: AMD's give up their
 * fast string instructions. So it goes on the target's threads, and nobody else pays.
 *
 * There it is loaded and unloaded at each switch, which in a virtual machine takes microseconds.
 * For targets that switch so often that this would show, the first addresses are watched on every
 * CPU instead, for as long as no other process turns out to write there too.
 */
#include "kernel/watchpoint.h"

#include <bpf/libbpf.h>
#include <linux/hw_breakpoint.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/hotplug.h"
#include "kernel/perf.h"
#include "kernel/stepping.h"
#include "target/proc.h"

/* A CPU has four debug registers. The others are left to threads, and to debuggers. */
#define WIDE_MAX 2

/* The most writes by other processes between two calls of watchpoints_poll(). */
#define STRAYS_MAX 16

#define TIMED_HITS 64

struct wide {
	uint64_t address;
	size_t users;
	perf_event_list events;
};

struct watchpoints {
	int program;
	unsigned int size;
	enum watch_flags flags;
	int cpu_count;
	struct wide wide[WIDE_MAX];
	bool wide_is_wanted, wide_is_over;
	uint64_t strays;
	struct hotplug *hotplug;
	VEC(struct watchpoint *) watchpoints;
};

struct watchpoint {
	struct watchpoints *set;
	int pid;
	uint64_t address;
	struct wide *wide; /* or else it has... */
	perf_event_list events;
};

void watchpoints_free(struct watchpoints *set)
{
	if (!set)
		return;
	hotplug_close(set->hotplug);
	vec_release(&set->watchpoints);
	free(set);
}

/*
 * A thread has only four debug registers, so a child process, which gets a watchpoint of its own,
 * should not inherit this one too, and a new program should not keep it. Before Linux 5.13 they
 * have to.
 */
static int event_open(const struct watchpoints *set, int tid, int cpu, uint64_t address)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = set->flags & WATCH_READS ? HW_BREAKPOINT_RW : HW_BREAKPOINT_W,
		.bp_addr = address,
		.bp_len = set->size,
		.sample_period = 1,
		.exclude_kernel = true,
		.inherit = cpu < 0,
		.inherit_thread = cpu < 0 && !(set->flags & WATCH_CHILDREN),
		.remove_on_exec = cpu < 0 && set->flags & WATCH_CHILDREN,
	};
	int fd = perf_open(attr, set->program, tid, cpu, 0);

	attr.inherit_thread = attr.remove_on_exec = false;
	return fd == -EINVAL ? perf_open(attr, set->program, tid, cpu, 0) : fd;
}

static bool wide_open(const struct watchpoints *set, struct wide *wide, uint64_t address)
{
	wide->address = address;
	for (int cpu = 0; cpu < set->cpu_count; cpu++) {
		int fd = event_open(set, -1, cpu, address);

		if (fd >= 0) {
			vec_push(&wide->events, fd);
		} else if (fd != -ENODEV) {
			perf_close_all(&wide->events);
			return false;
		}
	}
	return true;
}

static struct wide *wide_join(struct watchpoints *set, uint64_t address)
{
	struct wide *chosen = NULL;

	for (struct wide *wide = set->wide; wide < set->wide + WIDE_MAX; wide++)
		if (wide->users ? wide->address == address : !chosen)
			chosen = wide;
	if (!set->wide_is_wanted || set->wide_is_over || !chosen ||
	    !(chosen->users || wide_open(set, chosen, address)))
		return NULL;
	chosen->users++;
	return chosen;
}

static void wide_leave(struct watchpoint *watchpoint)
{
	if (watchpoint->wide && !--watchpoint->wide->users)
		perf_close_all(&watchpoint->wide->events);
	watchpoint->wide = NULL;
}

static int check_stepping(const struct watchpoints *set, struct error *error)
{
	static volatile int word __attribute__((aligned(8)));
	int event = WATCHPOINTS_TRAP_EARLY ? event_open(set, 0, -1, (uintptr_t)&word) : -1;
	bool stepped = event < 0 || watchpoint_is_stepped_over(event, &word);

	if (event >= 0)
		close(event);
	return stepped ? 0
		       : error_set(error, -ENOTSUP,
				   "a watchpoint would hang it on this kernel\n"
				   "On arm64 they need Linux 6.6, 6.1.55, 5.15.133 or 5.10.197.");
}

struct watchpoints *watchpoints_new(int program, unsigned int size, enum watch_flags flags,
				    struct error *error)
{
	struct watchpoints set = {
		.program = program,
		.size = size,
		.flags = flags,
		.cpu_count = libbpf_num_possible_cpus(),
		/* There, one that spans a CPU could hang another process that uses the same
		   address. */
		.wide_is_over = WATCHPOINTS_TRAP_EARLY,
	};

	return check_stepping(&set, error) ? NULL : xmemdup(&set, sizeof(set));
}

uint64_t watchpoints_time_hit(const struct watchpoints *set)
{
	static volatile int word __attribute__((aligned(8)));
	int event = event_open(set, 0, -1, (uintptr_t)&word);
	uint64_t least_ns = UINT64_MAX;

	if (event < 0)
		return 0;
	for (int hit = 0; hit < TIMED_HITS; hit++) {
		uint64_t start_ns = clock_now();

		word = hit;
		least_ns = MIN(least_ns, clock_now() - start_ns);
	}
	close(event);
	return least_ns;
}

static int by_number(const void *one, const void *other)
{
	return *(const int *)one - *(const int *)other;
}

/* Covers the threads that are not in `done`, which is sorted, and then puts all in there. */
static int threads_extend(struct watchpoint *watchpoint, pid_list *done)
{
	pid_list tids = { 0 };
	int err = proc_list_threads(watchpoint->pid, &tids);

	vec_sort(&tids, by_number);
	for (size_t at = 0; !err && at < tids.count; at++) {
		int tid = tids.items[at], fd = -ESRCH;

		if (!done->count ||
		    !bsearch(&tid, done->items, done->count, sizeof(tid), by_number))
			fd = event_open(watchpoint->set, tid, -1, watchpoint->address);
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

void watchpoints_widen(struct watchpoints *set)
{
	if (set->wide_is_wanted || set->wide_is_over)
		return;
	log_debug("the targets switch very often; watching on every CPU");
	set->wide_is_wanted = true;
	set->hotplug = hotplug_watch();
	vec_for_each(&set->watchpoints, each) {
		(*each)->wide = wide_join(set, (*each)->address);
		if ((*each)->wide)
			perf_close_all(&(*each)->events);
	}
}

void watchpoints_poll(struct watchpoints *set, uint64_t all_strays)
{
	uint64_t strays = all_strays - set->strays;
	bool lost = hotplug_happened(set->hotplug);

	set->strays += strays;
	if (!set->wide_is_wanted || set->wide_is_over || (!lost && strays <= STRAYS_MAX))
		return;
	log_debug("%s; watching threads instead",
		  lost ? "a CPU has gone or come" : "another process writes to a watched address");
	set->wide_is_over = true;
	vec_for_each(&set->watchpoints, each) {
		if ((*each)->wide && !threads_cover(*each))
			wide_leave(*each);
		else if ((*each)->wide)
			perf_close_all(&(*each)->events);
	}
}

struct watchpoint *watchpoint_set(struct watchpoints *set, int pid, uint64_t address)
{
	struct watchpoint *watchpoint = xcalloc(1, sizeof(*watchpoint));
	int err;

	*watchpoint = (struct watchpoint){ .set = set, .pid = pid, .address = address };
	vec_push(&set->watchpoints, watchpoint);
	watchpoint->wide = wide_join(set, address);
	err = watchpoint->wide ? 0 : threads_cover(watchpoint);
	if (!err)
		return watchpoint;
	watchpoint_clear(watchpoint);
	errno = -err;
	return NULL;
}

void watchpoint_clear(struct watchpoint *watchpoint)
{
	struct watchpoints *set;

	if (!watchpoint)
		return;
	set = watchpoint->set;
	wide_leave(watchpoint);
	perf_close_all(&watchpoint->events);
	vec_for_each(&set->watchpoints, each)
		if (*each == watchpoint)
			*each = set->watchpoints.items[--set->watchpoints.count];
	free(watchpoint);
}

const char *watchpoint_failure(int number)
{
	return number == ENOSPC
		       ? "none is free\nA thread has only a few, and debuggers use them too."
		       : strerror(number);
}
