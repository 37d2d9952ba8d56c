/* The commands of pybpf. */
#pragma once

#include <argp.h>

enum exit_status {
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
};

struct command {
	const char *name;
	const char *summary;
	const struct argp *argp;

	/* argv[0] is "pybpf NAME". Returns the exit status. */
	int (*run)(int argc, char **argv);
};

extern const struct command command_top __attribute__((weak));
extern const struct command command_record __attribute__((weak));
extern const struct command command_ps __attribute__((weak));
extern const struct command command_dump __attribute__((weak));
extern const struct command command_tasks __attribute__((weak));
extern const struct command command_latency __attribute__((weak));
extern const struct command command_gc __attribute__((weak));
extern const struct command command_report __attribute__((weak));
extern const struct command command_diff __attribute__((weak));
extern const struct command command_agent __attribute__((weak));
extern const struct command command_doctor __attribute__((weak));
