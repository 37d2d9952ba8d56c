#include "cmd/dump_session.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"

/* A thread that keeps running is sampled within a millisecond of its own time. */
#define RATE 997
#define WAIT_NS (2 * NS_PER_S)

struct still {
	struct event_base *loop;
	struct session *session;
	struct snapshot *snapshot;
};

static void on_ended(void *context, struct process *process)
{
	struct still *still = context;

	if (!still->snapshot || process->problem)
		return;
	log_info("process %d exited or exec'd while it was being read", process->pid);
	snapshot_forget(still->snapshot, process);
}

static void on_sample(void *context, const struct sample *sample)
{
	struct still *still = context;

	if (still->snapshot)
		snapshot_offer(still->snapshot, sample);
}

struct still *still_take(const struct session_options *options, struct error *error)
{
	struct still *still = xcalloc(1, sizeof(*still));
	struct session_hooks hooks = {
		.context = still,
		.process_ended = on_ended,
		.sample = on_sample,
	};
	struct snapshot_options wishes = { .wait_ns = WAIT_NS, .locals = options->frame_addresses };
	struct session_options sampling = *options;

	/* Where every thread holds still, nothing is ever attached to the target. */
	sampling.paused = true;
	sampling.rate = RATE;
	still->loop = event_base_new();
	if (still->loop)
		still->session = session_open(&sampling, &hooks, still->loop, error);
	else
		error_format(error, "cannot set up the event loop: %m");
	if (still->session)
		still->snapshot = snapshot_new(still->session, &wishes, error);
	if (!still->snapshot || snapshot_take(still->snapshot, error)) {
		still_free(still);
		return NULL;
	}
	/* Whoever reads our output may take their time, and the target should not pay for that. */
	session_stop(still->session);
	return still;
}

void still_free(struct still *still)
{
	if (!still)
		return;
	snapshot_free(still->snapshot);
	still->snapshot = NULL;
	if (still->session)
		session_close(still->session);
	if (still->loop)
		event_base_free(still->loop);
	free(still);
}

const thread_view_list *still_threads(const struct still *still)
{
	return snapshot_threads(still->snapshot);
}
