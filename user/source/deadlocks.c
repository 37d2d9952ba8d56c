/* Looks for deadlocks now and then, and says once of each process that it has one. */
#include "base/clock.h"
#include "base/log.h"
#include "source/source.h"
#include "source/waits/blocked.h"

/* The search is made this often at most, and takes one part in so many of a CPU. */
#define SEARCH_INTERVAL_NS (5 * NS_PER_S)
#define SEARCH_CPU_PARTS 2000

struct deadlocks {
	struct source_host *host;
	struct snapshot *snapshot; /* from the first search */
	uint64_t next_search_ns;
	pid_list reported;
	bool ended;
};

static void *deadlocks_open(struct source_host *host, struct error *error)
{
	struct deadlocks deadlocks = { host, .next_search_ns = host->now() + SEARCH_INTERVAL_NS };

	return xmemdup(&deadlocks, sizeof(deadlocks));
}

static void deadlocks_close(void *source)
{
	struct deadlocks *deadlocks = source;

	snapshot_free(deadlocks->snapshot);
	vec_release(&deadlocks->reported);
	free(deadlocks);
}

static void deadlocks_process_ended(void *source, struct instance *instance)
{
	struct deadlocks *deadlocks = source;

	if (deadlocks->snapshot)
		snapshot_forget(deadlocks->snapshot, &instance->process);
}

static void report(struct deadlocks *deadlocks)
{
	vec_for_each(snapshot_threads(deadlocks->snapshot), view) {
		int pid = view->sample.process->pid;

		if (!view->blockage.deadlocked || pids_include(&deadlocks->reported, pid))
			continue;
		log_info("process %d has a deadlock; `pybpf dump -p %d` shows it", pid, pid);
		vec_push(&deadlocks->reported, pid);
		pids_sort(&deadlocks->reported);
	}
}

static void search(struct deadlocks *deadlocks)
{
	struct source_host *host = deadlocks->host;
	struct snapshot_options options = { host->kernel, host->tracker, host->resolver,
					    .locals = false };
	struct error error;
	uint64_t cpu_ns;

	if (!deadlocks->snapshot)
		deadlocks->snapshot = snapshot_new(&options, &error);
	cpu_ns = clock_thread_cpu();
	if (deadlocks->snapshot && !snapshot_take(deadlocks->snapshot, &error)) {
		free(blockages_find(deadlocks->snapshot, host->tracker));
		report(deadlocks);
	} else {
		log_debug("cannot look for deadlocks: %s", error.text);
	}
	cpu_ns = clock_thread_cpu() - cpu_ns;
	deadlocks->next_search_ns =
		host->now() + MAX(SEARCH_INTERVAL_NS, SEARCH_CPU_PARTS * cpu_ns);
}

static bool deadlocks_after_drain(void *source, enum flush why)
{
	struct deadlocks *deadlocks = source;
	const struct source_host *host = deadlocks->host;

	if (why == FLUSH_END ? host->options->event_kinds && !deadlocks->ended
			     : host->now() >= deadlocks->next_search_ns)
		search(deadlocks);
	deadlocks->ended = why == FLUSH_END;
	return true;
}

const struct source_ops source_deadlocks = {
	.open = deadlocks_open,
	.close = deadlocks_close,
	.process_ended = deadlocks_process_ended,
	.after_drain = deadlocks_after_drain,
};
