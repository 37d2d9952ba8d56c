/* One snapshot of some targets, in a session of its own. */
#pragma once

#include "model/thread_view.h"
#include "session/session.h"

/* The frames have their locals if the options ask for `frame_addresses`. It picks the rate. */
struct dump_session *dump_session_take(const struct session_options *options, struct error *error);
void dump_session_free(struct dump_session *dump);

const thread_view_list *dump_session_threads(const struct dump_session *dump);
