#include "kernel/gc.h"

#include <bpf/bpf.h>

#include "gc.skel.h"
#include "kernel/percpu.h"

struct gc_program {
	struct gc_bpf *programs;
	struct watchpoints *watchpoints;
};

struct gc_program *gc_program_open(struct kernel *kernel, uint64_t threshold_ns,
				   struct error *error)
{
	struct gc_program *program = xcalloc(1, sizeof(*program));

	program->programs = kernel_open_programs(kernel, gc_bpf);
	if (program->programs)
		program->programs->rodata->threshold_ns = threshold_ns;
	if (!kernel_load(kernel, program->programs, error))
		program->watchpoints =
			watchpoints_new(bpf_program__fd(program->programs->progs.pybpf_collect),
					sizeof(int), 0, error);
	if (program->watchpoints)
		return program;
	gc_program_close(program);
	return NULL;
}

void gc_program_close(struct gc_program *program)
{
	if (!program)
		return;
	watchpoints_free(program->watchpoints);
	gc_bpf__destroy(program->programs);
	free(program);
}

void gc_program_totals(const struct gc_program *program, struct event_totals *totals)
{
	struct collection_totals sum;

	percpu_sum(program->programs->maps.totals, &sum);
	totals->collections += sum.count;
	totals->collecting_ns += sum.duration_ns;
	event_limit_totals(program->programs->maps.event_limits, totals);
}

struct watchpoint *gc_program_watch(struct gc_program *program, int pid, uint64_t flag)
{
	static const struct collection_state none;
	struct collector_key key = { flag, pid };
	struct watchpoint *watchpoint;
	int number;

	if (bpf_map_update_elem(bpf_map__fd(program->programs->maps.collections), &key, &none,
				BPF_ANY))
		return NULL;
	watchpoint = watchpoint_set(program->watchpoints, pid, flag);
	number = errno;
	if (!watchpoint)
		gc_program_unwatch(program, pid, flag, NULL);
	errno = number;
	return watchpoint;
}

void gc_program_unwatch(struct gc_program *program, int pid, uint64_t flag,
			struct watchpoint *watchpoint)
{
	watchpoint_clear(watchpoint);
	bpf_map_delete_elem(bpf_map__fd(program->programs->maps.collections),
			    &(struct collector_key){ flag, pid });
}

void gc_program_widen(struct gc_program *program)
{
	watchpoints_widen(program->watchpoints);
}

void gc_program_poll(struct gc_program *program)
{
	watchpoints_poll(program->watchpoints, program->programs->bss->strays);
}
