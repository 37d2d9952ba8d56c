/* Manual pages and shell completions, written from the commands' own tables of options. */
#pragma once

#include "cmd/command.h"

struct catalogue {
	const struct command *const *commands;
	size_t count;
};

#define catalogue_for_each(catalogue, command)                                                     \
	for (const struct command *const *at_ = (catalogue)->commands, *(command);                 \
	     at_ < (catalogue)->commands + (catalogue)->count; at_++)                              \
		if (((command) = *at_))

/* Both print on stdout and return the exit status. */

/* The page of the command with this name, or for NULL that of pybpf as a whole. */
int manual_print(const struct catalogue *catalogue, const char *name);
int completions_print(const struct catalogue *catalogue, const char *shell);
