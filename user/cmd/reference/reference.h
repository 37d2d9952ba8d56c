/* Manual pages and shell completions, written from the commands' own tables of options. */
#pragma once

#include "cmd/command.h"

struct code_list {
	const struct command *const *commands;
	size_t count;
};

#define code_list_for_each(code_list, command)                                                     \
	for (const struct command *const *at_ = (code_list)->commands, *(command);                 \
	     at_ < (code_list)->commands + (code_list)->count; at_++)                              \
		if (((command) = *at_))

/* Both print on stdout and return the exit status. */

/* The page of the command with this name, or for NULL that of pybpf as a whole. */
int manual_print(const struct code_list *code_list, const char *name);
int completions_print(const struct code_list *code_list, const char *shell);
