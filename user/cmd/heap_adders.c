#include "cmd/heap_adders.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "cmd/run.h"
#include "model/stack.h"

#define WATCHES_PER_PROCESS                                                                        \
	3 /* A thread has four debug registers, and a debugger may want one.                       \
	   */
#define DRAIN_INTERVAL_NS (20 * NS_PER_MS)
#define RING_RATE 1000 /* Nothing is sampled by the clock, but the ring is sized by a rate. */

/* One stack that added to one container. */
struct adder {
	uint32_t container;
	uint64_t hash, count;
	struct stack stack;
};

struct adders {
	VEC(struct watched_container) containers;
	VEC(char *) paths; /* of the holder of each container */
	VEC(struct adder) seen;
	struct run run;
};

struct adders *adders_new(void)
{
	return xcalloc(1, sizeof(struct adders));
}

void adders_free(struct adders *adders)
{
	vec_for_each(&adders->seen, adder)
		stack_release(&adder->stack);
	vec_for_each(&adders->paths, path)
		free(*path);
	vec_release(&adders->paths);
	vec_release(&adders->seen);
	vec_release(&adders->containers);
	free(adders);
}

void adders_choose(struct adders *adders, const struct heap_report *report)
{
	size_t end = adders->containers.count + WATCHES_PER_PROCESS;

	vec_for_each(&report->holders, holder) {
		if (holder->grew_bytes <= 0 || !holder->length_address ||
		    adders->containers.count == end)
			continue;
		vec_push(&adders->containers,
			 (struct watched_container){ report->process->pid, holder->length_address,
						     holder->watched_length });
		vec_push(&adders->paths, xstrdup(holder->path));
	}
}

static uint64_t hash_stack(const struct stack *stack)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < stack->depth; at++) {
		const struct frame *frame = stack->frames[at];

		hash = hash_text(frame->name, hash_text(frame->file, hash + frame->line));
	}
	return hash;
}

static void on_sample(void *context, const struct sample *sample)
{
	struct adders *adders = context;
	uint64_t hash = hash_stack(&sample->stack);

	vec_for_each(&adders->seen, adder) {
		if (adder->container == sample->container && adder->hash == hash) {
			adder->count++;
			return;
		}
	}
	vec_push(&adders->seen,
		 (struct adder){ sample->container, hash, 1, stack_copy(&sample->stack) });
}

static void on_finished(void *context)
{
	run_break(&((struct adders *)context)->run);
}

bool adders_watch(struct adders *adders, uint64_t duration_ns)
{
	struct session_hooks hooks = { adders, .sample = on_sample, .finished = on_finished };
	struct session_options options = {
		.targets.no_children = true,
		.mode = MODES,
		.rate = RING_RATE,
		.drain_interval_ns = DRAIN_INTERVAL_NS,
		.containers = adders->containers.items,
		.container_count = adders->containers.count,
	};
	struct error error;
	bool whole = true;
	sigset_t before;

	if (!adders->containers.count)
		return true;
	vec_for_each(&adders->containers, container)
		vec_push(&options.targets.pids, container->pid);
	pids_sort(&options.targets.pids);
	sigprocmask(SIG_BLOCK, NULL, &before);
	if (run_open(&adders->run, &options, &hooks, &error)) {
		log_info("the lines that add cannot be found: %s", error.text);
	} else {
		run_until_done(&adders->run, duration_ns);
		whole = !adders->run.interrupted;
		run_close(&adders->run);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	vec_release(&options.targets.pids);
	return whole;
}

static const struct adder *commonest(const struct adders *adders, int pid, const char *path)
{
	const struct adder *best = NULL;

	vec_for_each(&adders->seen, adder) {
		const struct watched_container *container =
			&adders->containers.items[adder->container];

		if (container->pid == pid && !strcmp(adders->paths.items[adder->container], path) &&
		    (!best || adder->count > best->count))
			best = adder;
	}
	return best;
}

void adders_name(const struct adders *adders, struct heap_report *report)
{
	vec_for_each(&report->holders, holder) {
		const struct adder *adder =
			holder->grew_bytes > 0
				? commonest(adders, report->process->pid, holder->path)
				: NULL;

		if (adder)
			holder->adder = stack_copy(&adder->stack);
	}
}
