#include "cmd/kernel_options.h"

#include "kernel/btf.h"

#define OPTION_BTF 0x1b00

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	if (key != OPTION_BTF)
		return ARGP_ERR_UNKNOWN;
	btf_use_file(arg);
	return 0;
}

const struct argp options_kernel = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Kernel:" },
			{ "btf", OPTION_BTF, "FILE",
			  .doc = "Its types, if it was built without BTF" },
			{ 0 },
		},
	.parser = parse_option,
};
