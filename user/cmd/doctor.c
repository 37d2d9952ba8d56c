/* pybpf doctor: why does it not work here, and what do I type to fix it? */
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "cmd/command.h"
#include "cmd/doctor_checks.h"
#include "cmd/doctor_unit.h"
#include "cmd/kernel_options.h"
#include "cmd/options.h"
#include "cmd/stdout.h"
#include "kernel/capabilities.h"
#include "print/stack.h"

#define OUTCOME_WIDTH 9
#define CHECK_WIDTH 13
#define OPTION_AS_UNIT 0x2000
#define AGENT_UNIT "pybpf-agent"

static const struct {
	const char *name, *colour;
} outcomes[] = {
	[OUTCOME_OK] = { "ok", "\033[32m" },
	[OUTCOME_WARNING] = { "warning", "\033[33m" },
	[OUTCOME_FAILED] = { "failed", "\033[1;31m" },
};

struct checkup {
	pid_list pids;
	const char *unit;
	bool json;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct checkup *request = state->input;
	uint64_t pid;

	switch (key) {
	case 'p':
		if (!text_to_number(arg, 1, INT_MAX, &pid))
			argp_error(state, "'%s' is not a process id", arg);
		vec_push(&request->pids, (int)pid);
		return 0;
	case OPTION_AS_UNIT:
		request->unit = arg ?: AGENT_UNIT;
		return 0;
	case 'j':
		request->json = true;
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "pid", 'p', "PID", .doc = "Also check this process; may be repeated" },
			{ "as-unit", OPTION_AS_UNIT, "UNIT", OPTION_ARG_OPTIONAL,
			  .doc = "Check with the user, capabilities and sandbox of a systemd service (default: " AGENT_UNIT
				 ")" },
			{ "json", 'j', .doc = "Print an array of checks" },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Checks the kernel, BTF, privileges, seccomp, lockdown, perf settings and namespaces, and says "
	       "what to type for each failure. Then lists what this kernel allows. Exits with 1 if "
	       "any check fails.",
	.children = (const struct argp_child[]){ { .argp = &options_kernel, .group = 1 },
						 { .argp = &options_common },
						 { 0 } },
};

static void print_text(const result_list *results)
{
	bool colour = stdout_takes_colour();

	vec_for_each(results, result) {
		printf("%s%-*s%s%-*s%s\n", colour ? outcomes[result->outcome].colour : "",
		       OUTCOME_WIDTH, outcomes[result->outcome].name, colour ? "\033[0m" : "",
		       CHECK_WIDTH, result->check, result->detail);
		for (const char *line = result->remedy; line && *line;) {
			int length = strcspn(line, "\n");

			printf("%*s%.*s\n", OUTCOME_WIDTH + CHECK_WIDTH, "", length, line);
			line += length + !!line[length];
		}
	}
}

static void print_json(const result_list *results)
{
	json_t *array = json_array();

	vec_for_each(results, result)
		json_array_append_new(array,
				      json_pack("{ss ss ss ss?}", "check", result->check, "status",
						outcomes[result->outcome].name, "detail",
						result->detail, "remedy", result->remedy));
	json_print(stdout, array);
}

static int check(const struct checkup *request)
{
	result_list results = { 0 };
	int status;

	doctor_check_machine(&results);
	vec_for_each(&request->pids, pid)
		doctor_check_process(&results, *pid);
	(request->json ? print_json : print_text)(&results);
	status = stdout_finish(results_have_failure(&results) ? EXIT_FAILED : 0);
	results_release(&results);
	return status;
}

static int run(int argc, char **argv)
{
	struct checkup request = { 0 };
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &request);
	if (request.unit && !doctor_is_in_unit()) {
		doctor_exec_in_unit(request.unit, argv + 1, &error);
		status = error_report(&error);
	} else if (request.unit && capabilities_drop_admin(&error)) {
		status = error_report(&error);
	} else {
		status = check(&request);
	}
	vec_release(&request.pids);
	return status;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "Why does it not work here, and what do I type to fix it?",
	.argp = &argp,
	.run = run,
};
