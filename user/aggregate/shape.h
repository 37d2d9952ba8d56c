/* Reshaping the stacks of a profile, the same for every format. */
#pragma once

#include "aggregate/ownership.h"

struct shape {
	bool processes; /* a [process PID] root */
	bool threads;	/* a [thread NAME] root, under that */
	bool commands;	/* with `processes`: [process COMMAND], which two recordings can share */
	bool no_lines;	/* one frame for each function */

	bool my_code;	     /* of the code, only the application's frames */
	bool fold_libraries; /* of a run of frames in one library, only the outermost */
	struct ownership_rules ownership;
};

/* Whether it is one of the roots that profile_reshape() adds. */
bool frame_is_root(const struct frame *frame);

/*
 * A reshaped copy, or NULL where it would be no different. Whatever the shape, the samples of a
 * subinterpreter get an [interpreter N] root, under the other two. No root is added twice.
 */
struct profile *profile_reshape(const struct profile *profile, const struct shape *shape);
