#include "target/served.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "target/proc.h"
#include "target/title.h"

#define IDENTIFIER "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define COMMAND_LINE_MAX 4096

/* The package becomes a label, so the arguments of no other program are looked at. */
static const struct server {
	const char *name;
	const char *options[3]; /* that take the application; with none, it is positional */
} servers[] = {
	{ .name = "gunicorn" },		 { .name = "uvicorn" },
	{ .name = "hypercorn" },	 { .name = "daphne" },
	{ .name = "granian" },		 { .name = "waitress" },
	{ .name = "waitress-serve" },	 { "uwsgi", { "--module", "--wsgi", "-w" } },
	{ "celery", { "--app", "-A" } }, { "flask", { "--app", "-A" } },
};

/* MODULE:OBJECT, or one of Django's modules, for which gunicorn knows the object. */
static bool names_application(const char *word)
{
	const char *rest = word + strspn(word, IDENTIFIER ".");

	if (text_starts_with(word, "unix:") || text_starts_with(word, "python:"))
		return false;
	if (*rest == ':')
		return isalpha((unsigned char)rest[1]) || rest[1] == '_';
	return !*rest && (text_ends_with(word, ".wsgi") || text_ends_with(word, ".asgi"));
}

/* A word after an option may be that option's value, so it counts only if there is no other. */
static const char *find_positional(const char *arguments, const char *end)
{
	const char *found = NULL, *previous = arguments;

	for (const char *at = arguments; (at += strlen(at) + 1) < end; previous = at) {
		if (names_application(at) && (*previous != '-' || strchr(previous, '=')))
			return at;
		if (names_application(at) && !found)
			found = at;
	}
	return found;
}

static const char *find_option(const struct server *server, const char *arguments, const char *end)
{
	for (const char *at = arguments; (at += strlen(at) + 1) < end;) {
		for (size_t i = 0; i < ARRAY_SIZE(server->options) && server->options[i]; i++) {
			size_t length = strlen(server->options[i]);

			if (text_starts_with(at, server->options[i]) &&
			    (!at[length] || at[length] == '='))
				return at + length + 1 < end ? at + length + 1 : NULL;
		}
	}
	return NULL;
}

static char *top_package(const char *application)
{
	size_t length = application ? strspn(application, IDENTIFIER) : 0;

	if (!length || isdigit((unsigned char)*application) || !strchr(".:", application[length]))
		return NULL;
	return xstrndup(application, length);
}

char *served_package(const char *name, const char *arguments, size_t size)
{
	const struct server *server = servers;
	char *copy, *package;

	while (strcmp(server->name, name) != 0)
		if (++server == servers + ARRAY_SIZE(servers))
			return NULL;
	copy = memcpy(xcalloc(size + 1, 1), arguments, size);
	package = top_package(server->options[0] ? find_option(server, copy, copy + size)
						 : find_positional(copy, copy + size));
	free(copy);
	return package;
}

char *served_package_of_spawned(int pid, const char *arguments, size_t size)
{
	static const char flag[] = "\0--multiprocessing-fork";
	char line[COMMAND_LINE_MAX], *name, *package;
	struct proc_stat stat;
	ssize_t length;

	if (!memmem(arguments, size, flag, sizeof(flag)) || proc_stat_read(pid, &stat) ||
	    (length = proc_read(stat.parent, "cmdline", line, sizeof(line))) <= 0)
		return NULL;
	name = arguments_script(line, length);
	package = name ? served_package(name, line, length) : NULL;
	free(name);
	return package;
}
