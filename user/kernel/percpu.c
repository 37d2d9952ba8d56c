#include "kernel/percpu.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "bpf/abi.h"

void percpu_add(void *sum, const void *value, size_t size)
{
	for (size_t at = 0; at < size / sizeof(__u64); at++)
		((__u64 *)sum)[at] += ((const __u64 *)value)[at];
}

void percpu_sum(const struct bpf_map *map, void *sum)
{
	size_t size = bpf_map__value_size(map), cpus = MAX(libbpf_num_possible_cpus(), 1);
	char *each = xcalloc(cpus, size);
	uint32_t zero = 0;

	memset(sum, 0, size);
	bpf_map_lookup_elem(bpf_map__fd(map), &zero, each);
	for (size_t cpu = 0; cpu < cpus; cpu++)
		percpu_add(sum, each + cpu * size, size);
	free(each);
}

void event_limit_totals(const struct bpf_map *map, struct event_totals *totals)
{
	struct event_limit sum;

	percpu_sum(map, &sum);
	totals->left_out += sum.left_out;
	totals->without_stack += sum.without_stack;
}
