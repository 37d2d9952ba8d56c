#include "cmd/stdout.h"

#include <stdio.h>

#include "base/log.h"
#include "base/user.h"
#include "cmd/command.h"

bool stdout_takes_colour(void)
{
	return stream_takes_colour(stdout);
}

int stdout_finish(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	log_info("cannot write to stdout: %m");
	return EXIT_FAILED;
}
