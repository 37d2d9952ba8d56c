/* Manual pages, in man(7)'s dialect of roff. */
#include <ctype.h>
#include <string.h>

#include "base/log.h"
#include "cmd/reference/flags.h"
#include "cmd/reference/reference.h"
#include "cmd/stdout.h"

static const char description[] =
	".SH DESCRIPTION\n"
	"pybpf reads the stacks of Python processes from inside the kernel, with eBPF.\n"
	"They are never stopped or written to, and need no preparation.\n"
	".PP\n"
	"It needs Linux 5.10 or later, and root or the capabilities CAP_BPF, CAP_PERFMON,\n"
	"CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.\n"
	"Saved profiles can be read by anyone.\n";

static const char general[] =
	".SH OPTIONS\n"
	".TP\n.B \\-\\-help\nList the commands.\n"
	".TP\n.B \\-\\-version\nName the release and the commit.\n"
	".TP\n.BI \\-\\-completions \" SHELL\"\nPrint the completions for bash, zsh or fish.\n"
	".TP\n.BR \\-\\-manual \" [\\fICOMMAND\\fP]\"\nPrint this page, or a command's.\n"
	".SH EXIT STATUS\n"
	"0 when done, 1 after a failure and 2 for wrong usage.\n"
	"When pybpf has started a command, it exits with that command's status.\n"
	".SH ENVIRONMENT\n"
	".TP\n.B NO_COLOR\nTurns colour off.\n"
	".TP\n.BR SUDO_UID \", \" SUDO_GID\n"
	"The user who runs a command that pybpf starts, and who owns the files that it writes.\n"
	".SH EXAMPLES\n"
	".nf\n"
	"sudo pybpf top\n"
	"sudo pybpf record \\-o profile.html \\-\\- python app.py\n"
	"sudo pybpf dump \\-p 1234\n"
	".fi\n";

/* Writes `text` up to any of `ends`, as one line of roff. What is in `backquotes` is bold. */
static const char *put_line(const char *text, const char *ends)
{
	bool bold = false;

	if (*text == '.' || *text == '\'')
		fputs("\\&", stdout);
	for (; *text && !strchr(ends, *text); text++) {
		if (*text == '`')
			fputs((bold = !bold) ? "\\fB" : "\\fR", stdout);
		else if (*text == '-')
			fputs("\\-", stdout);
		else if (*text == '\'')
			fputs("\\(aq", stdout);
		else if (*text == '\\')
			fputs("\\e", stdout);
		else
			putchar(*text);
	}
	putchar('\n');
	return text + !!*text;
}

static void put_title(const char *name, const char *summary)
{
	fputs(name ? ".TH PYBPF\\-" : ".TH PYBPF", stdout);
	for (const char *letter = name ?: ""; *letter; letter++)
		putchar(toupper(*letter));
	puts(" 1 " PYBPF_DATE " \"pybpf " PYBPF_VERSION "\"\n.nh\n.ad l\n.SH NAME");
	printf("pybpf%s%s \\- ", name ? "\\-" : "", name ?: "");
	put_line(summary, "");
	puts(".SH SYNOPSIS");
}

static void put_flag(const struct flag *flag)
{
	if (flag->heading) {
		fputs(".SS ", stdout);
		fwrite(flag->heading, 1, strlen(flag->heading) - 1, stdout);
		putchar('\n');
	}
	puts(".TP");
	if (flag->letter)
		printf("\\fB\\-%c\\fR, ", flag->letter);
	fputs("\\fB\\-\\-", stdout);
	for (const char *letter = flag->name; *letter; letter++)
		printf(*letter == '-' ? "\\%c" : "%c", *letter);
	fputs("\\fR", stdout);
	if (flag->argument)
		printf(flag->optional ? "[=\\fI%s\\fR]" : "=\\fI%s\\fR", flag->argument);
	putchar('\n');
	put_line(flag->doc, "");
}

static void put_command(const struct command *command)
{
	const char *forms = command->argp->args_doc ?: "", *text = command->argp->doc ?: "";
	flag_list flags = flags_of(command);

	put_title(command->name, command->summary);
	do {
		printf("\\fBpybpf %s\\fR [OPTION...]%s", command->name, *forms ? " " : "");
		forms = put_line(forms, "\n");
	} while (*forms && puts(".br"));

	puts(".SH DESCRIPTION");
	do {
		text = put_line(text, "\n\v");
		text += strspn(text, "\n");
	} while (*text && puts(".PP"));

	puts(".SH OPTIONS");
	vec_for_each(&flags, flag)
		put_flag(flag);
	puts(".SH SEE ALSO\n.BR pybpf (1)");
	flags_release(&flags);
}

static void put_overview(const struct code_list *code_list)
{
	put_title(NULL, "observe Python processes from the kernel");
	puts("\\fBpybpf\\fR COMMAND [OPTION...]\n.br\n\\fBpybpf\\-top\\fR [OPTION...]");
	fputs(description, stdout);
	puts(".SH COMMANDS");
	code_list_for_each(code_list, command) {
		printf(".TP\n.BR pybpf\\-%s (1)\n", command->name);
		put_line(command->summary, "");
	}
	fputs(general, stdout);
}

int manual_print(const struct code_list *code_list, const char *name)
{
	if (!name) {
		put_overview(code_list);
		return stdout_finish(0);
	}
	code_list_for_each(code_list, command)
		if (!strcmp(command->name, name)) {
			put_command(command);
			return stdout_finish(0);
		}
	log_info("there is no command '%s'\n`pybpf --help` lists them.", name);
	return EXIT_USAGE;
}
