/* The options that say which of a thread's time is counted. */
#pragma once

#include <argp.h>

/* --mode, -i and --gil. Its input is a struct session_options. */
extern const struct argp options_mode;
