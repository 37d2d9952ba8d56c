/* Samples whatever is running when a CPU clock ticks. */
#include "bpf/capture.h"

SEC("perf_event")
int pybpf_sample(void *context)
{
	struct walk *walk = capture_begin(1);

	if (walk) {
		capture_stack(walk);
		capture_kernel(walk, context);
		capture_end(walk);
	}
	return 0;
}
