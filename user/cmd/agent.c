/* pybpf agent: keep profiling; store locally and ship. */
#include "agent/agent.h"

#include <string.h>

#include "base/log.h"
#include "cmd/command.h"
#include "cmd/options.h"
#include "kernel/capabilities.h"

enum {
	OPTION_CONFIG = 0x2000,
	OPTION_CHECK_CONFIG,
	OPTION_LABEL,
	OPTION_SETTING, /* and on, by enum setting_id */
};

struct arguments {
	struct flags flags;
	bool check;
};

static const struct argp_option own_options[] = {
	{ .doc = "Settings:" },
	{ "config", OPTION_CONFIG, "FILE", .doc = "Read settings from it, and again on SIGHUP" },
	{ "check-config", OPTION_CHECK_CONFIG, .doc = "Check the settings, print them, and exit" },
	{ "label", OPTION_LABEL, "KEY=VALUE", .doc = "Put this on every sample; may be repeated" },
};

/* Each stands before that setting. */
static const char *const headings[SETTING_COUNT] = {
	[SETTING_OFF_CPU] = "More than CPU time:",
	[SETTING_INTERVAL] = "Windows:",
	[SETTING_OTLP] = "Sending:",
	[SETTING_LISTEN] = "Serving:",
};

/* Filled in from the table of settings before anything can read it. */
static struct argp_option options[ARRAY_SIZE(own_options) + 2 * (size_t)SETTING_COUNT + 1];

__attribute__((constructor)) static void list_options(void)
{
	static const char *const operands[] = {
		[TYPE_SWITCH] = NULL,	     [TYPE_RATE] = "HZ",   [TYPE_DURATION] = "TIME",
		[TYPE_SIZE] = "SIZE",	     [TYPE_NAME] = "NAME", [TYPE_FILE] = "FILE",
		[TYPE_DIRECTORY] = "DIR",    [TYPE_URL] = "URL",   [TYPE_ADDRESS] = "ADDR",
		[TYPE_COMPRESSION] = "KIND",
	};
	struct argp_option *option = mempcpy(options, own_options, sizeof(own_options));

	for (int id = 0; id < SETTING_COUNT; id++) {
		const struct setting *setting = &setting_table[id];

		if (headings[id])
			*option++ = (struct argp_option){ .doc = headings[id] };
		if (setting->doc)
			*option++ = (struct argp_option){ setting->name, OPTION_SETTING + id,
							  operands[setting->type],
							  .doc = setting->doc };
	}
}

static char *add_default(int key, const char *text, void *input)
{
	const struct setting *setting;

	if (key < OPTION_SETTING || key >= OPTION_SETTING + SETTING_COUNT)
		return (char *)text;
	setting = &setting_table[key - OPTION_SETTING];
	if (!setting->fallback || setting->type == TYPE_SWITCH)
		return (char *)text;
	return xasprintf("%s (default: %s)", text, setting->fallback);
}

static int set_flag(struct settings *settings, int key, const char *arg, struct error *error)
{
	char *name;
	int result;

	if (key == OPTION_LABEL) {
		if (!strchr(arg, '='))
			return error_set(error, -EINVAL, "--label: '%s' is not KEY=VALUE", arg);
		name = xstrndup(arg, strcspn(arg, "="));
		result = settings_set_label(settings, name, strchr(arg, '=') + 1, "--label", error);
	} else {
		name = xasprintf("--%s", setting_table[key - OPTION_SETTING].name);
		result = settings_set(settings, key - OPTION_SETTING, arg, name, error);
	}
	free(name);
	return result;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct error error;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->flags.session.targets;
		state->child_inputs[1] = &arguments->flags.session;
		return 0;
	case OPTION_CONFIG:
		arguments->flags.config_path = arg;
		return 0;
	case OPTION_CHECK_CONFIG:
		arguments->check = true;
		return 0;
	case OPTION_LABEL ... OPTION_SETTING + SETTING_COUNT - 1:
		if (set_flag(&arguments->flags.settings, key, arg ? arg : "yes", &error))
			argp_error(state, "%s", error.text);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options = options,
	.parser = parse_option,
	.args_doc = "[-- CMD ARG...]",
	.doc = "Profiles every Python process, or the targets given, 19 times a second, and stores "
	       "each window as a pprof file for `pybpf report`. It can also send them on, and serve "
	       "them.\v"
	       "The config file's keys are named as these flags are; --check-config lists them. "
	       "A flag outranks the file, which outranks the OTEL_EXPORTER_OTLP_* variables. "
	       "SIGTERM writes the open window and exits.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_targets, .group = 100 },
			{ .argp = &options_sampling, .group = 101 },
			{ .argp = &options_common },
			{ 0 },
		},
	.help_filter = add_default,
};

static int run(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	struct config *config;
	struct error error;
	int status = 0;

	options_parse(&argp, argc, argv, &arguments);
	if (!(config = config_load(&arguments.flags, &error))) {
		error_report(&error);
		status = strncmp(error.text, "--", 2) ? EXIT_FAILED : EXIT_USAGE;
	} else if (arguments.check) {
		config_warn(config);
		config_print(config, stdout);
		config_free(config);
	} else if (capabilities_drop_admin(&error)) {
		status = error_report(&error);
		config_free(config);
	} else {
		status = agent_run(&arguments.flags, config);
	}
	settings_release(&arguments.flags.settings);
	vec_release(&arguments.flags.session.targets.pids);
	return status;
}

const struct command command_agent = {
	.name = "agent",
	.summary = "Keep profiling; store locally and ship",
	.argp = &argp,
	.run = run,
};
