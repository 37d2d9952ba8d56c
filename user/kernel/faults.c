#include "kernel/faults.h"

#include "faults.skel.h"
#include "kernel/perf.h"
#include "kernel/refusal.h"

struct fault_events {
	struct faults_bpf *programs;
	struct cpu_events cpus;
};

struct fault_events *fault_events_open(struct kernel *kernel, int cgroup_fd, uint64_t period,
				       struct error *error)
{
	struct fault_events *faults = xcalloc(1, sizeof(*faults));
	int err;

	faults->programs = kernel_open_programs(kernel, faults_bpf);
	if (!kernel_load(kernel, faults->programs, error)) {
		faults->cpus = (struct cpu_events){
			.attr = { .type = PERF_TYPE_SOFTWARE,
				  .config = PERF_COUNT_SW_PAGE_FAULTS,
				  .sample_period = period },
			.program = bpf_program__fd(faults->programs->progs.pybpf_fault),
			.cgroup_fd = cgroup_fd,
		};
		err = cpu_events_open(&faults->cpus);
		if (!err)
			return faults;
		refusal_explain_perf(err, error);
	}
	fault_events_close(faults);
	return NULL;
}

void fault_events_close(struct fault_events *faults)
{
	cpu_events_release(&faults->cpus);
	faults_bpf__destroy(faults->programs);
	free(faults);
}

void fault_events_poll(struct fault_events *faults)
{
	cpu_events_poll(&faults->cpus);
}
