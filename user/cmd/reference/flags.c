#include "cmd/reference/flags.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define WORD "abcdefghijklmnopqrstuvwxyz"

/* The words, if a text opens with three or more, as "own (the default), total or function". */
static char *choices_in(const char *text)
{
	char *choices = xcalloc(strlen(text) + 1, 1), *end = choices;
	size_t length, count = 0;

	for (bool last = false; (length = strspn(text, WORD));) {
		end = mempcpy(end, text, length);
		if (last && count > 1)
			return choices;
		if (last)
			break;
		count++;
		*end++ = ' ';
		text += length;
		if (text_starts_with(text, " (") && strchr(text, ')'))
			text = strchr(text, ')') + 1;
		last = text_starts_with(text, " or ");
		if (!last && !text_starts_with(text, ", "))
			break;
		text += strlen(last ? " or " : ", ");
	}
	free(choices);
	return NULL;
}

static char *choices_of(const struct flag *flag)
{
	char *choices = NULL;

	if (islower(*flag->argument)) {
		choices = xstrdup(flag->argument);
		for (char *bar = choices; (bar = strchr(bar, '|'));)
			*bar = ' ';
	}
	for (const char *word = flag->doc; !choices && word && *word; word = strchr(word + 1, ' '))
		choices = choices_in(word + (*word == ' '));
	return choices;
}

static enum flag_value value_of(const struct flag *flag)
{
	if (!strcmp(flag->argument, "FILE"))
		return VALUE_FILE;
	if (!strcmp(flag->argument, "DIR") || !strcmp(flag->argument, "PATH"))
		return VALUE_DIRECTORY;
	if (!strcmp(flag->argument, "PID"))
		return VALUE_PID;
	return flag->choices ? VALUE_CHOICE : VALUE_TEXT;
}

static struct flag flag_make(const struct argp *argp, const struct argp_option *option)
{
	const char *doc = option->doc ?: "";
	char *filtered = argp->help_filter ? argp->help_filter(option->key, doc, NULL) : NULL;
	struct flag flag = {
		.name = option->name,
		.letter = option->key > ' ' && option->key <= '~' ? option->key : 0,
		.doc = filtered && filtered != doc ? filtered : xstrdup(doc),
		.argument = option->arg,
		.optional = option->flags & OPTION_ARG_OPTIONAL,
	};

	if (flag.argument) {
		flag.choices = choices_of(&flag);
		flag.value = value_of(&flag);
	}
	return flag;
}

static void flags_add(flag_list *flags, const struct argp *argp, const char *heading)
{
	for (const struct argp_option *option = argp->options;
	     option && (option->name || option->key || option->doc); option++) {
		if (!option->name) {
			heading = option->doc;
		} else if (!(option->flags & (OPTION_HIDDEN | OPTION_ALIAS))) {
			vec_push(flags, flag_make(argp, option));
			flags->items[flags->count - 1].heading =
				option->group == -1 ? "General:" : heading;
			heading = NULL;
		}
	}
	for (const struct argp_child *child = argp->children; child && child->argp; child++)
		flags_add(flags, child->argp, child->header);
}

flag_list flags_of(const struct command *command)
{
	static const struct argp_option added_by_argp[] = {
		{ "help", '?', .doc = "List the options" },
		{ "usage", .doc = "List them briefly" },
		{ "version", 'V', .doc = "Name the release and the commit" },
		{ 0 },
	};
	flag_list flags = { 0 };

	flags_add(&flags, command->argp, NULL);
	flags_add(&flags, &(struct argp){ .options = added_by_argp }, NULL);
	return flags;
}

void flags_release(flag_list *flags)
{
	vec_for_each(flags, flag) {
		free(flag->doc);
		free(flag->choices);
	}
	vec_release(flags);
}

bool command_takes_files(const struct command *command)
{
	return command->argp->args_doc && isupper(*command->argp->args_doc);
}
