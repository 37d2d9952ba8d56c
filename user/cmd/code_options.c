#include "cmd/code_options.h"

#include "aggregate/shape.h"

enum {
	OPTION_MY_CODE = 0x1180,
	OPTION_FOLD_LIBRARIES,
	OPTION_APP,
	OPTION_LIBRARY,
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct shape *shape = state->input;
	struct ownership_rules *rules = &shape->ownership;

	switch (key) {
	case OPTION_MY_CODE:
		shape->my_code = true;
		return 0;
	case OPTION_FOLD_LIBRARIES:
		shape->fold_libraries = true;
		return 0;
	case OPTION_APP:
	case OPTION_LIBRARY:
		if (!*arg)
			argp_error(state, "--app and --library need a package or a path");
		else if (rules->count == ARRAY_SIZE(rules->list))
			argp_error(state,
				   "give at most %zu of --app and --library; a * matches many",
				   ARRAY_SIZE(rules->list));
		else
			rules->list[rules->count++] =
				(struct ownership_rule){ arg, key == OPTION_APP };
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

const struct argp options_code = {
	.options =
		(const struct argp_option[]){
			{ .doc = "Your code:" },
			{ "my-code", OPTION_MY_CODE,
			  .doc = "Charge each sample to its innermost application frame" },
			{ "fold-libraries", OPTION_FOLD_LIBRARIES,
			  .doc = "Keep one frame for each run of frames in a library" },
			{ "app", OPTION_APP, "PATTERN",
			  .doc = "This package or path is the application's; may be repeated" },
			{ "library", OPTION_LIBRARY, "PATTERN",
			  .doc = "This package or path is a library's; may be repeated" },
			{ 0 },
		},
	.parser = parse_option,
};
