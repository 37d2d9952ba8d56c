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

extern const struct command command_top;
extern const struct command command_record;
extern const struct command command_ps;
extern const struct command command_dump;
extern const struct command command_tasks;
extern const struct command command_latency;
extern const struct command command_requests;
extern const struct command command_gc;
extern const struct command command_heap;
extern const struct command command_report;
extern const struct command command_diff;
extern const struct command command_agent;
extern const struct command command_doctor;
