#include "cmd/jit_share.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "session/session.h"

#define RATE 997
#define LOOK_NS (200 * NS_PER_MS)

static void on_sample(void *context, const struct sample *sample)
{
	jit_share_list *shares = context;

	vec_for_each(shares, share)
		if (share->pid == sample->process->pid) {
			share->samples += sample->count;
			if (sample->stack.frames[0]->flags & FRAME_JIT)
				share->compiled += sample->count;
		}
}

void jit_shares_measure(jit_share_list *shares)
{
	struct session_options options = { .targets.no_children = true,
					   .rate = RATE,
					   .own_stacks = true };
	struct session_hooks hooks = { .context = shares, .sample = on_sample };
	struct event_base *loop = shares->count ? event_base_new() : NULL;
	struct timeval look = duration_to_timeval(LOOK_NS);
	struct session *session;
	struct error error;

	if (!loop)
		return;
	vec_for_each(shares, share)
		vec_push(&options.targets.pids, share->pid);
	session = session_open(&options, &hooks, loop, &error);
	if (session) {
		event_base_loopexit(loop, &look);
		event_base_dispatch(loop);
		session_stop(session);
		session_close(session);
	} else {
		log_debug("the share of time in JIT code is left out: %s", error.text);
	}
	vec_release(&options.targets.pids);
	event_base_free(loop);
}
