/* Samples the thread that has just taken a page fault. */
#include "bpf/capture.h"

SEC("perf_event")
int pybpf_fault(void *context)
{
	capture_sample(TRIGGER_FAULT, context);
	return 0;
}
