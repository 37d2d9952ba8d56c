/* Starts the user's command, held back before its exec until we are ready to watch it. */
#pragma once

#include "base/error.h"

struct launch {
	char **command;
	int pid;  /* 0 when there is no child */
	int gate; /* a socket to the child, until it has exec'd */
};

/* Forks. Call it before changing anything that the command should not inherit. */
int launch_prepare(struct launch *launch, char **command, struct error *error);

/* Lets the child exec, and returns once it has. */
int launch_release(struct launch *launch, struct error *error);

/*
 * Waits for the child, passing on signals that were sent to us alone, and returns its status as
 * a shell would. A child that was never released ends without running the command.
 */
int launch_wait(struct launch *launch);
