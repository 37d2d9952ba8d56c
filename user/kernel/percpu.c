#include "kernel/percpu.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "bpf/abi.h"

void percpu_sum(const struct bpf_map *map, void *sum)
{
	size_t size = bpf_map__value_size(map), members = size / sizeof(__u64);
	size_t cpus = MAX(libbpf_num_possible_cpus(), 1);
	__u64 *each = xcalloc(cpus, size), *total = sum;
	uint32_t zero = 0;

	memset(sum, 0, size);
	bpf_map_lookup_elem(bpf_map__fd(map), &zero, each);
	for (size_t at = 0; at < cpus * members; at++)
		total[at % members] += each[at];
	free(each);
}

void event_limit_totals(const struct bpf_map *map, struct event_totals *totals)
{
	struct event_limit sum;

	percpu_sum(map, &sum);
	totals->left_out += sum.left_out;
	totals->without_stack += sum.without_stack;
}
