#include "cmd/dump_session.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"

/* A thread that keeps running is sampled within a millisecond of its own time. */
#define RATE 997
#define WAIT_NS (2 * NS_PER_S)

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

struct dump_session *dump_session_take(const struct session_options *options, struct error *error)
{
	struct dump_session *dump = xcalloc(1, sizeof(*dump));
	struct session_hooks hooks = {
		.context = dump,
		.process_ended = on_ended,
		.sample = on_sample,
	};
	struct snapshot_options wishes = { .wait_ns = WAIT_NS, .locals = options->frame_addresses };
	struct session_options sampling = *options;

	/* Where every thread holds still, nothing is ever attached to the target. */
	sampling.paused = true;
	sampling.rate = RATE;
	dump->loop = event_base_new();
	if (dump->loop)
		dump->session = session_open(&sampling, &hooks, dump->loop, error);
	else
		error_format(error, "cannot set up the event loop: %m");
	if (dump->session)
		dump->snapshot = snapshot_new(dump->session, &wishes, error);
	if (!dump->snapshot || snapshot_take(dump->snapshot, error)) {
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
