/* What the environment says of whoever runs pybpf. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/util.h"

/* Who called sudo. False unless that is how we came to be root. */
bool user_behind_sudo(uid_t *uid, gid_t *gid);

/* False under NO_COLOR. */
bool user_wants_colour(void);

/* Whether it is a terminal, and the user wants colour. NULL is not. */
bool stream_takes_colour(FILE *stream);
