/* Completions for bash, zsh and fish. */
#include <string.h>

#include "base/log.h"
#include "cmd/reference/flags.h"
#include "cmd/reference/reference.h"
#include "cmd/stdout.h"

/* Writes what goes between single quotes, with a backslash before each of `special`. */
static void put_quoted(const char *text, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", stdout);
		else
			printf(strchr(special, *text) ? "\\%c" : "%c", *text);
	}
}

static const char bash_start[] =
	"_pybpf()\n"
	"{\n"
	"\tlocal cur prev words cword split command=top flags files at\n"
	"\t_init_completion -s || return\n"
	"\tfor ((at = 1; at < COMP_CWORD; at++)); do\n"
	"\t\t[[ ${COMP_WORDS[at]} == -- ]] && { _command_offset $((at + 1)); return; }\n"
	"\tdone\n"
	"\t[[ ${words[0]} == *pybpf-top ]] || command=${words[1]}\n"
	"\t[[ ${words[0]} != *pybpf-top && $cword == 1 ]] && command=\n"
	"\tcase $command in\n"
	"\t'') flags='--help --version --completions --manual";

static const char bash_end[] = "\tesac\n"
			       "\tif [[ $files && $cur != -* ]]; then\n"
			       "\t\t_filedir\n"
			       "\telif [[ $split == false ]]; then\n"
			       "\t\t_pybpf_offer \"$flags\"\n"
			       "\tfi\n"
			       "}\n\n"
			       "_pybpf_offer()\n"
			       "{\n"
			       "\tmapfile -t COMPREPLY < <(compgen -W \"$1\" -- \"$cur\")\n"
			       "}\n\n"
			       "complete -F _pybpf pybpf pybpf-top\n";

static void put_bash_value(const struct flag *flag)
{
	static const char *const actions[] = {
		[VALUE_TEXT] = ":",
		[VALUE_FILE] = "_filedir",
		[VALUE_DIRECTORY] = "_filedir -d",
		[VALUE_PID] = "_pids",
	};

	printf("\t\t--%s", flag->name);
	if (flag->letter && !flag->optional)
		printf(" | -%c", flag->letter);
	fputs(flag->optional ? ") $split && { " : ") { ", stdout);
	if (flag->value == VALUE_CHOICE)
		printf("_pybpf_offer '%s'", flag->choices);
	else
		fputs(actions[flag->value], stdout);
	puts("; return; } ;;");
}

static void put_bash(const struct code_list *code_list)
{
	fputs(bash_start, stdout);
	code_list_for_each(code_list, command)
		printf(" %s", command->name);
	puts("' ;;");
	code_list_for_each(code_list, command) {
		flag_list flags = flags_of(command);

		printf("\t%s)\n\t\tcase $prev in\n", command->name);
		vec_for_each(&flags, flag)
			if (flag->value)
				put_bash_value(flag);
		printf("\t\tesac\n\t\tfiles=%s flags='", command_takes_files(command) ? "yes" : "");
		vec_for_each(&flags, flag)
			printf(" --%s", flag->name);
		puts("' ;;");
		flags_release(&flags);
	}
	fputs(bash_end, stdout);
}

static const char zsh_start[] = "#compdef pybpf pybpf-top\n\n"
				"local command=top\n"
				"if (( ${words[(i)--]} < CURRENT )); then\n"
				"\t(( CURRENT -= ${words[(i)--]} ))\n"
				"\tshift ${words[(i)--]} words\n"
				"\t_normal\n"
				"\treturn\n"
				"elif [[ $service == pybpf ]] && (( CURRENT > 2 )); then\n"
				"\tcommand=$words[2]\n"
				"\tshift words\n"
				"\t(( CURRENT-- ))\n"
				"elif [[ $service == pybpf ]]; then\n"
				"\tlocal -a subcommands=(\n";

/* `joint` says how the value is attached to the option, in _arguments' notation. */
static void put_zsh_spelling(const struct flag *flag, const char *joint)
{
	static const char *const actions[] = {
		[VALUE_TEXT] = " ",
		[VALUE_FILE] = "_files",
		[VALUE_DIRECTORY] = "_files -/",
		[VALUE_PID] = "_pids",
	};

	printf("%s[", flag->value ? joint : "");
	put_quoted(flag->doc, "[]\\");
	putchar(']');
	if (flag->value) {
		fputs(flag->optional ? "::" : ":", stdout);
		put_quoted(flag->argument, ":");
		if (flag->value == VALUE_CHOICE)
			printf(":(%s)", flag->choices);
		else
			printf(":%s", actions[flag->value]);
	}
	puts("' \\");
}

static void put_zsh(const struct code_list *code_list)
{
	fputs(zsh_start, stdout);
	code_list_for_each(code_list, command) {
		printf("\t\t'%s:", command->name);
		put_quoted(command->summary, "");
		puts("'");
	}
	puts("\t)\n\t_describe command subcommands\n\treturn\nfi\n\ncase $command in");
	code_list_for_each(code_list, command) {
		flag_list flags = flags_of(command);

		printf("%s)\n\t_arguments -s \\\n", command->name);
		vec_for_each(&flags, flag) {
			printf("\t\t'*--%s", flag->name);
			put_zsh_spelling(flag, flag->optional ? "=-" : "=");
			if (!flag->letter)
				continue;
			printf("\t\t'*-%c", flag->letter);
			put_zsh_spelling(flag, flag->optional ? "-" : "+");
		}
		printf("\t\t%s;;\n", command_takes_files(command) ? "'*:file:_files' " : "");
		flags_release(&flags);
	}
	puts("esac");
}

static const char fish_start[] =
	"function __pybpf_is\n"
	"\tset -l words (commandline -opc)\n"
	"\tnot contains -- -- $words; and test \"$words[2]\" = \"$argv[1]\"\n"
	"end\n\n"
	"function __pybpf_command\n"
	"\tset -l words (commandline -opc)\n"
	"\tset -l at (contains -i -- -- $words); or return\n"
	"\tset -e words[1..$at]\n"
	"\tcomplete -C (string join ' ' -- (string escape -- $words) (commandline -ct))\n"
	"end\n\n"
	"complete -c pybpf-top -w 'pybpf top'\n"
	"complete -c pybpf -f -a '(__pybpf_command)'\n";

static void put_fish_flag(const struct command *command, const struct flag *flag)
{
	static const char *const actions[] = {
		[VALUE_NONE] = "",
		[VALUE_TEXT] = " -f",
		[VALUE_FILE] = " -F",
		[VALUE_DIRECTORY] = " -f -a '(__fish_complete_directories)'",
		[VALUE_PID] = " -f -a '(__fish_complete_pids)'",
	};

	printf("complete -c pybpf -n '__pybpf_is %s' -l %s", command->name, flag->name);
	if (flag->letter)
		printf(" -s '%c'", flag->letter);
	if (flag->value && !flag->optional)
		fputs(" -r", stdout);
	if (flag->value == VALUE_CHOICE)
		printf(" -f -a '%s'", flag->choices);
	else
		fputs(actions[flag->value], stdout);
	fputs(" -d '", stdout);
	put_quoted(flag->doc, "\\");
	puts("'");
}

static void put_fish(const struct code_list *code_list)
{
	fputs(fish_start, stdout);
	code_list_for_each(code_list, command) {
		flag_list flags = flags_of(command);

		printf("\ncomplete -c pybpf -n __pybpf_is -a %s -d '", command->name);
		put_quoted(command->summary, "\\");
		puts("'");
		if (command_takes_files(command))
			printf("complete -c pybpf -n '__pybpf_is %s' -F\n", command->name);
		vec_for_each(&flags, flag)
			put_fish_flag(command, flag);
		flags_release(&flags);
	}
}

int completions_print(const struct code_list *code_list, const char *shell)
{
	static const struct {
		const char *name;
		void (*put)(const struct code_list *code_list);
	} shells[] = { { "bash", put_bash }, { "zsh", put_zsh }, { "fish", put_fish } };

	for (size_t i = 0; shell && i < ARRAY_SIZE(shells); i++)
		if (!strcmp(shell, shells[i].name)) {
			shells[i].put(code_list);
			return stdout_finish(0);
		}
	log_info("--completions takes the name of a shell: bash, zsh or fish");
	return EXIT_USAGE;
}
