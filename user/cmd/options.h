/* Options that several commands share, as children for their argp parsers. */
#pragma once

#include <argp.h>

#include "session/session.h"

/* -p, -a, --cgroup, `-- CMD` and the like. Its input is a struct targets. */
extern const struct argp options_targets;

/* The same for a command that starts none. It is for the command to refuse `-- CMD`. */
extern const struct argp options_running_targets;

/* -r and the others that shape a stack or a sample. Its input is a struct session_options. */
extern const struct argp options_sampling;

/* --verbose. It takes no input. */
extern const struct argp options_common;

/* Parses in order, so that a command's own flags are left to it. Wrong usage exits with 2. */
void options_parse(const struct argp *argp, int argc, char **argv, void *input);

/* The value of an option that is a positive duration; anything else is wrong usage. */
uint64_t options_duration(struct argp_state *state, const char *option, const char *text);

/* The same for a whole number above zero. */
uint64_t options_count(struct argp_state *state, const char *option, const char *text);

/* The value of --rows, where 0 asks for all and gives SIZE_MAX. */
size_t options_rows(struct argp_state *state, const char *text);

/* For the commands that do not default to -a: it is wrong usage to have chosen nothing. */
void options_require_target(struct argp_state *state, const struct targets *targets);
