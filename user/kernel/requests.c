#include "kernel/requests.h"

#include <bpf/bpf.h>

#include "kernel/features.h"
#include "kernel/refusal.h"
#include "requests.skel.h"

#define INSTRUCTION_SIZE 2

/* The lower half of a count of references is all that changes. */
#define COUNT_SIZE 4

/* A hit in a target also walks its stack, which one of our own does not. */
#define WALK_NS 2000

struct request_program {
	struct requests_bpf *programs;
	struct watchpoints *fetches, *counts;
	uint64_t hit_ns;
};

bool request_plan_put(struct kernel *kernel, int pid, const struct request_plan *plan)
{
	static uint64_t revisions;
	struct request_plan revised = *plan;

	revised.revision = ++revisions;
	return !bpf_map_update_elem(kernel_map(kernel, "request_plans"), &pid, &revised, BPF_ANY);
}

bool request_plan_get(const struct kernel *kernel, int pid, struct request_plan *plan)
{
	return !bpf_map_lookup_elem(kernel_map(kernel, "request_plans"), &pid, plan);
}

void request_plan_drop(struct kernel *kernel, int pid)
{
	bpf_map_delete_elem(kernel_map(kernel, "request_plans"), &pid);
}

int request_program_hook_syscalls(struct request_program *program, struct error *error)
{
	struct bpf_link **link = &program->programs->links.pybpf_exchange;

	*link = *link ?: bpf_program__attach(program->programs->progs.pybpf_exchange);
	return *link ? 0 : refusal_explain(-errno, "hook system calls", error);
}

static void choose_hooks(struct requests_bpf *programs)
{
	bool modern = kernel_has_tracepoint("sock_recv_length");

	programs->rodata->socket_tracepoints = modern;
	bpf_program__set_autoload(programs->progs.pybpf_send, modern);
	bpf_program__set_autoload(programs->progs.pybpf_receive, modern);
	bpf_program__set_autoattach(programs->progs.pybpf_exchange, !modern);
}

static int program_start(struct request_program *program, struct error *error)
{
	int fd = bpf_program__fd(program->programs->progs.pybpf_request);
	int err = requests_bpf__attach(program->programs);

	if (err)
		return refusal_explain(err, "follow sockets", error);
	program->counts = watchpoints_new(fd, COUNT_SIZE, WATCH_CHILDREN, error);
	if (!program->counts)
		return -ENOTSUP;
	program->fetches =
		watchpoints_new(fd, INSTRUCTION_SIZE, WATCH_CHILDREN | WATCH_READS, error);
	program->hit_ns = watchpoints_time_hit(program->counts) + WALK_NS;
	return program->fetches ? 0 : -ENOTSUP;
}

struct request_program *request_program_open(struct kernel *kernel, struct error *error)
{
	struct request_program *program = xcalloc(1, sizeof(*program));

	program->programs = kernel_open_programs(kernel, requests_bpf);
	if (program->programs)
		choose_hooks(program->programs);
	if (!kernel_load(kernel, program->programs, error) && !program_start(program, error))
		return program;
	request_program_close(program);
	return NULL;
}

void request_program_close(struct request_program *program)
{
	if (!program)
		return;
	watchpoints_free(program->fetches);
	watchpoints_free(program->counts);
	requests_bpf__destroy(program->programs);
	free(program);
}

int request_watch_set(struct request_program *program, int pid, const struct request_plan *plan,
		      struct request_watch *watch)
{
	for (size_t at = 0; at < REQUEST_ENTRIES && plan->entries[at].code; at++) {
		const struct request_entry *entry = &plan->entries[at];
		int err;

		watch->ends[at] = watchpoint_set(entry->end == entry->code ? program->counts
									   : program->fetches,
						 pid, entry->end);
		if (watch->ends[at])
			watch->starts[at] = watchpoint_set(program->fetches, pid, entry->start);
		if (watch->starts[at])
			continue;
		err = -errno;
		request_watch_clear(watch);
		return err;
	}
	return 0;
}

void request_watch_clear(struct request_watch *watch)
{
	for (size_t at = 0; at < REQUEST_ENTRIES; at++) {
		watchpoint_clear(watch->starts[at]);
		watchpoint_clear(watch->ends[at]);
	}
	*watch = (struct request_watch){ 0 };
}

uint64_t request_program_hit_ns(const struct request_program *program)
{
	return program->hit_ns;
}

uint64_t request_program_lost(const struct request_program *program)
{
	return program->programs->bss->lost;
}

uint64_t request_program_polls(const struct request_program *program, int tid)
{
	uint64_t count = 0;

	bpf_map_lookup_elem(bpf_map__fd(program->programs->maps.poll_counts), &tid, &count);
	return count;
}
