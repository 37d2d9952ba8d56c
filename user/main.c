/* Picks the command, by the first argument or by the name that the program was run under. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cmd/command.h"
#include "cmd/reference/reference.h"

const char *argp_program_version = "pybpf " PYBPF_VERSION " (" PYBPF_COMMIT ")";

static const struct command *const commands[] = {
	&command_top,	  &command_record,   &command_ps,     &command_dump, &command_tasks,
	&command_latency, &command_requests, &command_gc,     &command_heap, &command_report,
	&command_diff,	  &command_agent,    &command_doctor,
};

static const struct code_list code_list = { commands, ARRAY_SIZE(commands) };

static int usage(FILE *out, int status)
{
	fputs("Usage: pybpf COMMAND [OPTION...]\n"
	      "Observe Python processes from the kernel, without stopping or touching them.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\n`pybpf COMMAND --help` lists a command's options.\n"
	      "`pybpf --completions SHELL` prints completions for bash, zsh or fish.\n",
	      out);
	return status;
}

static int run(const char *name, int argc, char **argv)
{
	static char title[32];

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(name, commands[i]->name))
			continue;
		snprintf(title, sizeof(title), "pybpf %s", commands[i]->name);
		argv[0] = title;
		return commands[i]->run(argc, argv);
	}
	log_info("there is no command '%s'\n`pybpf --help` lists them.", name);
	return EXIT_USAGE;
}

/*
 * The next file to be opened would take the place of a closed stream, and get its text. This
 * stand-in can be neither read nor written, and a command that we start finds the stream closed.
 */
static void reserve_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			(void)!open("/", O_PATH | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	reserve_closed_streams();

	/* Only the character set: numbers are read and written the same everywhere. */
	setlocale(LC_CTYPE, "");

	if (argc > 0 && !strcmp(text_basename(argv[0]), "pybpf-top"))
		return run("top", argc, argv);
	if (argc < 2)
		return usage(stderr, EXIT_USAGE);
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
		return argc > 2 ? run(argv[2], 2, (char *[]){ argv[0], "--help", NULL })
				: usage(stdout, 0);
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V"))
		return puts(argp_program_version) < 0;
	if (!strcmp(argv[1], "--manual"))
		return manual_print(&code_list, argv[2]);
	if (!strcmp(argv[1], "--completions"))
		return completions_print(&code_list, argv[2]);
	return run(argv[1], argc - 1, argv + 1);
}
