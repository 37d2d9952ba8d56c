/* Samples whatever is running when a CPU clock ticks. */
#include "bpf/abi/ticks.h"
#include "bpf/pools.h"

/* As in linux/bpf_perf_event.h, which needs the headers of the architecture. */
struct bpf_perf_event_data {
	__u64 registers[PERF_CONTEXT_REGISTERS];
	__u64 sample_period;
};

MAP(sample_numbers, PERCPU_ARRAY, 1, __u32, __u32);

SEC("perf_event")
int pybpf_sample(struct bpf_perf_event_data *context)
{
	struct walk *walk = capture_begin(TRIGGER_CPU, 1);
	__u32 zero = 0, *number;

	if (!walk)
		return 0;
	number = bpf_map_lookup_elem(&sample_numbers, &zero);
	if (number)
		walk->sample.count =
			drifting_count(++*number, context->sample_period, wanted.period_ns);
	if (!wanted.pypy && walk->layout.kind == RUNTIME_PYPY) {
		walk->loss = LOSS_NO_PROCESS;
	} else {
		capture_stack(walk);
		capture_pool(walk);
		capture_kernel(walk, context);
	}
	capture_end(walk);
	return 0;
}
