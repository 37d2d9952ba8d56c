/* A command's options, read from the tables that it parses them with and that --help prints. */
#pragma once

#include "base/vec.h"
#include "cmd/command.h"

/* What can be offered as an option's value. */
enum flag_value {
	VALUE_NONE,
	VALUE_TEXT,
	VALUE_FILE,
	VALUE_DIRECTORY,
	VALUE_PID,
	VALUE_CHOICE,
};

struct flag {
	const char *heading; /* of the group that this one opens, or NULL */
	const char *name;
	char letter; /* or 0 */
	char *doc;

	enum flag_value value;
	const char *argument; /* what --help calls the value */
	bool optional;	      /* so it can only be given after = */
	char *choices;	      /* with spaces between them */
};

typedef VEC(struct flag) flag_list;

flag_list flags_of(const struct command *command);
void flags_release(flag_list *flags);

/* Whether its operands are files, rather than nothing or a command to start. */
bool command_takes_files(const struct command *command);
