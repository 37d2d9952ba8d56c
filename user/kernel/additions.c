#include "kernel/additions.h"

#include <bpf/bpf.h>

#include "additions.skel.h"
#include "base/vec.h"
#include "bpf/abi/additions.h"
#include "kernel/watchpoint.h"

struct length_watch {
	struct watched_length_key key;
	struct watchpoint *watchpoint; /* NULL once it has ended */
};

struct length_watches {
	struct additions_bpf *programs;
	struct watchpoints *watchpoints;
	VEC(struct length_watch) list;
};

struct length_watches *length_watches_open(struct kernel *kernel, struct error *error)
{
	struct length_watches *watches = xcalloc(1, sizeof(*watches));

	watches->programs = kernel_open_programs(kernel, additions_bpf);
	if (!kernel_load(kernel, watches->programs, error))
		watches->watchpoints =
			watchpoints_new(bpf_program__fd(watches->programs->progs.pybpf_addition),
					sizeof(int), 0, error);
	if (watches->watchpoints)
		return watches;
	length_watches_close(watches);
	return NULL;
}

void length_watches_close(struct length_watches *watches)
{
	vec_for_each(&watches->list, watch)
		watchpoint_clear(watch->watchpoint);
	vec_release(&watches->list);
	watchpoints_free(watches->watchpoints);
	additions_bpf__destroy(watches->programs);
	free(watches);
}

int length_watches_add(struct length_watches *watches, int pid, uint64_t address, uint64_t length,
		       uint32_t index)
{
	struct length_watch watch = { .key = { address, pid } };
	struct watched_length state = { .index = index, .length = length };

	if (bpf_map_update_elem(bpf_map__fd(watches->programs->maps.lengths), &watch.key, &state,
				BPF_ANY))
		return -errno;
	watch.watchpoint = watchpoint_set(watches->watchpoints, pid, address);
	if (!watch.watchpoint)
		return -errno;
	vec_push(&watches->list, watch);
	return 0;
}

void length_watches_poll(struct length_watches *watches)
{
	int map = bpf_map__fd(watches->programs->maps.lengths);
	struct watched_length state;

	vec_for_each(&watches->list, watch) {
		if (watch->watchpoint && !bpf_map_lookup_elem(map, &watch->key, &state) &&
		    state.writes >= WATCHED_WRITES_MAX) {
			watchpoint_clear(watch->watchpoint);
			watch->watchpoint = NULL;
		}
	}
}
