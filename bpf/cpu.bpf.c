/* Samples whatever is running when a CPU clock ticks. */
#include "bpf/capture.h"

SEC("perf_event")
int pybpf_sample(void *context)
{
	capture_sample(TRIGGER_CPU, context);
	return 0;
}
