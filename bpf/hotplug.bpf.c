/* Counts the steps that CPUs take on their way off line and on. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__u64 steps;

SEC("raw_tp/cpuhp_exit")
int pybpf_hotplug(void *context)
{
	__sync_fetch_and_add(&steps, 1);
	return 0;
}
