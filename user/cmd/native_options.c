#include "cmd/native_options.h"

#include <string.h>

#include "bpf/abi/native.h"
#include "model/native.h"

enum {
	OPTION_NATIVE = 0x1400,
	OPTION_LINES,
	OPTION_UNWIND,
	OPTION_KERNEL,
};

static enum unwind_method method_named(struct argp_state *state, const char *name)
{
	static const char *const names[] = {
		[UNWIND_AUTO] = "auto", [UNWIND_FP] = "fp", [UNWIND_TABLES] = "tables"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(name, names[i]))
			return i;
	argp_error(state, "--unwind: '%s' is not a method: give auto, fp or tables", name);
	return UNWIND_AUTO;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct native_options *options = state->input;

	switch (key) {
	case OPTION_NATIVE:
		if (arg && strcmp(arg, "all"))
			argp_error(state, "--native=%s: give --native, or --native=all", arg);
		options->all |= !!arg;
		break;
	case 'n':
		break;
	case OPTION_LINES:
		options->lines = true;
		break;
	case OPTION_UNWIND:
		options->method = method_named(state, arg);
		break;
	case OPTION_KERNEL:
		options->kernel = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	options->native = true;
	return 0;
}

const struct argp options_native = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Native frames:" },
			{ "native", OPTION_NATIVE, "all", OPTION_ARG_OPTIONAL,
			  .doc = "Add the frames of C, C++, Rust and Cython (also -n); with =all, the interpreter's own too" },
			{ .key = 'n', .flags = OPTION_HIDDEN },
			{ "native-lines", OPTION_LINES,
			  .doc = "The same, with lines and inlined functions where there is DWARF" },
			{ "unwind", OPTION_UNWIND, "METHOD",
			  .doc = "Find them by auto (the default), fp or tables" },
			{ "kernel", OPTION_KERNEL, .doc = "Add the kernel's frames" },
			{ 0 },
		},
	.parser = parse,
};
