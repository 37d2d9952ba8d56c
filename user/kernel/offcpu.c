#include "kernel/offcpu.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "bpf/abi.h"
#include "kernel/features.h"
#include "kernel/percpu.h"
#include "kernel/perf_syscall.h"
#include "kernel/refusal.h"
#include "offcpu.skel.h"

struct offcpu {
	struct offcpu_bpf *programs;
};

/* The compiler often gives the function a suffix. */
static int attach_probe(struct offcpu_bpf *programs, struct error *error)
{
	static const char *const names[] = { "finish_task_switch.isra.0", "finish_task_switch" };
	int fd = -ENOENT;

	for (size_t at = 0; fd < 0 && at < ARRAY_SIZE(names); at++)
		fd = perf_open_kprobe(names[at]);
	if (fd == -EACCES || fd == -EPERM)
		return refusal_explain_perf(fd, error);
	if (fd >= 0) {
		/* The link takes the descriptor over. */
		programs->links.pybpf_resume_probe =
			bpf_program__attach_perf_event(programs->progs.pybpf_resume_probe, fd);
		if (programs->links.pybpf_resume_probe)
			return 0;
		close(fd);
	}
	return error_set(error, fd < 0 ? fd : -errno,
			 "cannot time waits: this kernel has no sched_exit_tp tracepoint, and a "
			 "kprobe on finish_task_switch fails: %m\n"
			 "Use a newer kernel, or one with CONFIG_KPROBE_EVENTS.");
}

static int offcpu_start(struct offcpu_bpf *programs, struct kernel *kernel,
			const struct wait_settings *wanted, struct error *error)
{
	bool modern = kernel_has_tracepoint("sched_exit_tp");
	int err;

	if (programs) {
		programs->rodata->wanted = *wanted;
		bpf_program__set_autoload(programs->progs.pybpf_resume, modern);
		bpf_program__set_autoload(programs->progs.pybpf_resume_probe, !modern);
		bpf_program__set_autoload(programs->progs.pybpf_poll, wanted->stalls);
		bpf_program__set_autoload(programs->progs.pybpf_unlock, wanted->unlocks);
		bpf_program__set_autoattach(programs->progs.pybpf_poll, false);
		bpf_program__set_autoattach(programs->progs.pybpf_unlock, false);
		if (!wanted->stalls)
			bpf_map__set_max_entries(programs->maps.polls, 1);
	}
	err = kernel_load(kernel, programs, error);
	if (!err && !modern)
		err = attach_probe(programs, error);
	if (err)
		return err;
	err = offcpu_bpf__attach(programs);
	if (err)
		return refusal_explain(err, "hook the scheduler", error);
	programs->bss->armed = true;
	return 0;
}

struct offcpu *offcpu_attach(struct kernel *kernel, const struct wait_settings *wanted,
			     struct error *error)
{
	struct offcpu *offcpu = xcalloc(1, sizeof(*offcpu));

	offcpu->programs = kernel_open_programs(kernel, offcpu_bpf);
	if (!offcpu_start(offcpu->programs, kernel, wanted, error))
		return offcpu;
	offcpu_detach(offcpu);
	return NULL;
}

int offcpu_hook_polls(struct offcpu *offcpu, struct error *error)
{
	struct offcpu_bpf *programs = offcpu->programs;

	programs->links.pybpf_poll = bpf_program__attach(programs->progs.pybpf_poll);
	if (!programs->links.pybpf_poll)
		return refusal_explain(-errno, "hook system calls", error);
	programs->bss->polls_hooked = true;
	return 0;
}

int offcpu_hook_unlocks(struct offcpu *offcpu, struct error *error)
{
	struct offcpu_bpf *programs = offcpu->programs;

	programs->links.pybpf_unlock = bpf_program__attach(programs->progs.pybpf_unlock);
	return programs->links.pybpf_unlock ? 0 : refusal_explain(-errno, "hook wake-ups", error);
}

void offcpu_detach(struct offcpu *offcpu)
{
	if (!offcpu)
		return;
	offcpu_bpf__destroy(offcpu->programs);
	free(offcpu);
}

/* Reads by buckets, so that an entry that goes meanwhile does not start the listing again. */
static uint32_t map_read(const struct bpf_map *map, void **keys, void **values)
{
	uint32_t count = bpf_map__max_entries(map), position;

	*keys = xcalloc(count, bpf_map__key_size(map));
	*values = xcalloc(count, bpf_map__value_size(map));
	if (bpf_map_lookup_batch(bpf_map__fd(map), NULL, &position, *keys, *values, &count, NULL) &&
	    errno != ENOENT)
		return 0;
	return count;
}

static int by_tid(const void *one, const void *other)
{
	return (int)((const struct thread_wait *)one)->tid -
	       (int)((const struct thread_wait *)other)->tid;
}

void offcpu_threads(const struct offcpu *offcpu, thread_wait_list *threads)
{
	void *keys, *values;

	vec_release(threads);
	threads->count = threads->capacity = map_read(offcpu->programs->maps.waits, &keys, &values);
	threads->items = values;
	vec_sort(threads, by_tid);
	free(keys);
}

bool offcpu_overflowed(const struct offcpu *offcpu)
{
	return offcpu->programs->bss->overflowed;
}

static int by_tid_and_latest(const void *a, const void *b)
{
	const struct last_poll *one = a, *other = b;

	return one->tid - other->tid
		       ?: (one->time_ns < other->time_ns) - (one->time_ns > other->time_ns);
}

void offcpu_last_polls(const struct offcpu *offcpu, last_poll_list *polls)
{
	void *keys, *times;
	uint32_t count = map_read(offcpu->programs->maps.polls, &keys, &times);
	size_t kept = 0;

	for (uint32_t at = 0; at < count; at++)
		vec_push(polls, (struct last_poll){ ((struct poll_key *)keys)[at].tid,
						    ((uint64_t *)times)[at] });
	vec_sort(polls, by_tid_and_latest);
	vec_for_each(polls, poll)
		if (!kept || polls->items[kept - 1].tid != poll->tid)
			polls->items[kept++] = *poll;
	polls->count = kept;
	free(keys);
	free(times);
}

void offcpu_totals(const struct offcpu *offcpu, struct event_totals *totals)
{
	event_limit_totals(offcpu->programs->maps.event_limits, totals);
}
