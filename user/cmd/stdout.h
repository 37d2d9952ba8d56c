/* For the commands that print their whole result and exit. */
#pragma once

#include <stdbool.h>

/* Whether it is a terminal, and NO_COLOR does not forbid colour. */
bool stdout_takes_colour(void);

/* Returns `status`, or says that not everything could be written and returns a failure. */
int stdout_finish(int status);
