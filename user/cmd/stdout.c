#include "cmd/stdout.h"

#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "cmd/command.h"

bool stdout_takes_colour(void)
{
	const char *no_color = getenv("NO_COLOR");

	return isatty(STDOUT_FILENO) && !(no_color && *no_color);
}

int stdout_finish(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	log_info("cannot write to stdout: %m");
	return EXIT_FAILED;
}
