/* Samples the thread that has made a container longer, from a hardware watchpoint on its length. */

/* The kernel's own struct of that name is declared in vmlinux/. */
#define pt_regs pt_regs_of_user_api
#include <linux/bpf_perf_event.h>
#undef pt_regs

#include "bpf/abi/additions.h"
#include "bpf/capture.h"

MAP(lengths, HASH, WATCHED_LENGTHS_MAX, struct watched_length_key, struct watched_length);

SEC("perf_event")
int pybpf_addition(struct bpf_perf_event_data *context)
{
	struct watched_length_key key = { context->addr, current_pid() };
	struct watched_length *watched = bpf_map_lookup_elem(&lengths, &key);
	struct walk *walk;
	bool is_longer;
	int length;

	if (!watched || watched->writes >= WATCHED_WRITES_MAX ||
	    !watched_store(current_saved_registers(), key.address, &length))
		return 0;
	is_longer = (__u32)length > watched->length;
	watched->length = length;
	watched->writes++;
	walk = is_longer ? capture_begin(TRIGGER_ADDITION, 1) : NULL;
	if (walk) {
		capture_stack(walk);
		walk_push(walk, WORD_DETAIL, DETAIL(DETAIL_WATCH, watched->index));
		capture_end(walk);
	}
	return 0;
}
