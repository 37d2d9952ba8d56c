/* One snapshot of some targets, in a session of its own. */
#pragma once

#include "snapshot/snapshot.h"

/* The frames have their locals if the options ask for `frame_addresses`. It picks the rate. */
struct still *still_take(const struct session_options *options, struct error *error);
void still_free(struct still *still);

const thread_view_list *still_threads(const struct still *still);
