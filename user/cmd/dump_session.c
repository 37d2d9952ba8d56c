#include "cmd/dump_session.h"

#include <event2/event.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "snapshot/snapshot.h"
#include "source/waits/blocked.h"

/* A thread that keeps running is sampled within a millisecond of its own time. */
#define RATE 997
#define WAIT_NS (2 * NS_PER_S)
#define PAUSE_US 2000

struct dump_session {
	struct event_base *loop;
	struct session *session;
	struct snapshot *snapshot;
};

static void on_ended(void *context, struct process *process)
{
	struct dump_session *dump = context;

	if (!dump->snapshot || process->problem)
		return;
	log_info("process %d exited or exec'd while it was being read", process->pid);
	snapshot_forget(dump->snapshot, process);
}

static void on_sample(void *context, const struct sample *sample)
{
	struct dump_session *dump = context;

	if (dump->snapshot)
		snapshot_offer(dump->snapshot, sample);
}

/* Walks again and again, until each thread has held still or been sampled, or time is up. */
static int walk_until_whole(struct dump_session *dump, struct error *error)
{
	uint64_t deadline = UINT64_MAX;

	for (int round = 1;; round++) {
		int pending = snapshot_round(dump->snapshot, error);

		if (pending < 0)
			return pending;
		if (pending && round == SNAPSHOT_ROUNDS) {
			if (session_resume(dump->session, error))
				return -EINVAL;
			deadline = clock_now() + WAIT_NS;
		}
		if (pending && round >= SNAPSHOT_ROUNDS)
			usleep(PAUSE_US);
		/* This also brings the news of a process that has exited or exec'd. */
		session_drain(dump->session);
		if (!pending || clock_now() >= deadline)
			return 0;
	}
}

static int take_snapshot(struct dump_session *dump, bool locals, struct error *error)
{
	struct session_parts parts = session_parts(dump->session);
	int err;

	dump->snapshot =
		snapshot_new(&(struct snapshot_options){ parts.kernel, parts.tracker,
							 parts.resolver, .locals = locals },
			     error);
	if (!dump->snapshot)
		return -EINVAL;
	err = snapshot_begin(dump->snapshot, error) ?: walk_until_whole(dump, error);
	if (err)
		return err;
	snapshot_finish(dump->snapshot, true);
	free(blockages_find(dump->snapshot, parts.tracker));
	return 0;
}

struct dump_session *dump_session_take(const struct session_options *options, struct error *error)
{
	struct dump_session *dump = xcalloc(1, sizeof(*dump));
	struct session_hooks hooks = {
		.context = dump,
		.process_ended = on_ended,
		.sample = on_sample,
	};
	struct session_options sampling = *options;

	/* Where every thread holds still, nothing is ever attached to the target. */
	sampling.paused = true;
	sampling.outer_interpreters = true;
	sampling.own_stacks = true;
	sampling.rate = RATE;
	dump->loop = event_base_new();
	if (dump->loop)
		dump->session = session_open(&sampling, &hooks, dump->loop, error);
	else
		error_format(error, "cannot set up the event loop: %m");
	if (!dump->session || take_snapshot(dump, options->frame_addresses, error)) {
		dump_session_free(dump);
		return NULL;
	}
	/* Whoever reads our output may take their time, and the target should not pay for that. */
	session_stop(dump->session);
	return dump;
}

void dump_session_free(struct dump_session *dump)
{
	if (!dump)
		return;
	snapshot_free(dump->snapshot);
	dump->snapshot = NULL;
	if (dump->session)
		session_close(dump->session);
	if (dump->loop)
		event_base_free(dump->loop);
	free(dump);
}

const thread_view_list *dump_session_threads(const struct dump_session *dump)
{
	return snapshot_threads(dump->snapshot);
}
