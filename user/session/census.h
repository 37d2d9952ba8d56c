/* Counts the processes that a session can and cannot read, and tells the user what they should
 * know. */
#pragma once

#include "runtime/runtime.h"
#include "source/options.h"

struct census {
	size_t usable, refused;
	struct error refusal; /* of the last process that had a problem */

	size_t warnings;
	struct table causes; /* the hashes of the problems that were reported */
	bool said_no_gil;
};

/* With `quiet`, a refusal is only kept: the caller will report it. */
void census_add(struct census *census, const struct session_options *options,
		const struct instance *instance, bool quiet);

/* For processes that were asked for by pid. `denied` is the errno of a read that failed, or 0. */
int census_require_usable(const struct census *census, const struct targets *targets, int denied,
			  struct error *error);

void census_release(struct census *census);
