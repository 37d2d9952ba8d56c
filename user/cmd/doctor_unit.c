#include "cmd/doctor_unit.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/vec.h"

#define MARK "PYBPF_DOCTOR_IN_UNIT"

typedef VEC(char *) word_list;

/* These say what runs and where its output goes, or would touch the real service's files. */
static const char *const left_out[] = {
	"Exec",		  "Type",	   "Restart",	       "RemainAfterExit",
	"Standard",	  "Watchdog",	   "PIDFile",	       "StateDirectory",
	"CacheDirectory", "LogsDirectory", "RuntimeDirectory",
};

static bool is_copied(const char *line)
{
	for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
		if (text_starts_with(line, left_out[i]))
			return false;
	return *line != '#' && *line != ';' && strchr(line, '=');
}

/* Reads a line without its ends' spaces, joined to the next after a backslash. It is for free(). */
static char *read_setting(FILE *file)
{
	char *line = NULL, *setting = NULL, *before;
	size_t capacity = 0;
	ssize_t length;
	bool goes_on = true;

	while (goes_on && (length = getline(&line, &capacity, file)) > 0) {
		while (length && strchr(" \t\r\n", line[length - 1]))
			line[--length] = '\0';
		goes_on = length && line[length - 1] == '\\';
		if (goes_on)
			line[length - 1] = ' ';
		before = setting;
		setting = xasprintf("%s%s", before ?: "", line + strspn(line, " \t"));
		free(before);
	}
	free(line);
	return setting;
}

/* Drop-ins follow the unit's own file, and systemd-run applies its properties in order too. */
static void take_properties(FILE *file, word_list *command)
{
	bool in_service = true; /* `systemctl show` prints no sections. */
	char *line;

	while ((line = read_setting(file))) {
		if (*line == '[')
			in_service = !strcmp(line, "[Service]");
		else if (in_service && is_copied(line))
			vec_push(command, xasprintf("--property=%s", line));
		free(line);
	}
}

static int add_properties(const char *query, const char *unit, word_list *command,
			  struct error *error)
{
	char *const words[] = {
		"systemctl", (char *)query, "--property=AmbientCapabilities,CapabilityBoundingSet",
		"--",	     (char *)unit,  NULL
	};
	posix_spawn_file_actions_t actions;
	int ends[2], pid, status, err;
	FILE *file;

	if (pipe2(ends, O_CLOEXEC) || !(file = fdopen(ends[0], "r")))
		return error_set(error, -errno, "cannot run systemctl: %m");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	err = -posix_spawnp(&pid, words[0], &actions, NULL, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	take_properties(file, command);
	fclose(file);
	if (err)
		return error_set(
			error, err,
			"cannot run systemctl: %m\n"
			"--as-unit needs systemd. In a container, run a plain `pybpf doctor`.");
	if (waitpid(pid, &status, 0) < 0 || status)
		return error_set(
			error, -ENOENT,
			"cannot read the unit %s\nSee that this shows it: systemctl cat %s", unit,
			unit);
	return 0;
}

static void add_words(word_list *command, char *const *words)
{
	while (*words)
		vec_push(command, xstrdup(*words++));
}

int doctor_exec_in_unit(const char *unit, char **arguments, struct error *error)
{
	char *program = realpath("/proc/self/exe", NULL);
	word_list command = { 0 };
	int err;

	if (!program)
		return error_set(error, -errno, "cannot find pybpf's own file: %m");
	add_words(&command, (char *[]){ "systemd-run", "--quiet", "--pipe", "--collect", NULL });
	/* systemd-run does not add up lines of capabilities as a unit does, so their sums follow.
	 */
	err = add_properties("cat", unit, &command, error)
		      ?: add_properties("show", unit, &command, error);
	vec_push(&command, xstrdup("--setenv=" MARK "=1"));
	add_words(&command, (char *[]){ "--", program, "doctor", NULL });
	add_words(&command, arguments);
	vec_push(&command, NULL);
	if (!err && execvp(command.items[0], command.items))
		err = error_set(error, -errno, "cannot run systemd-run: %m");
	vec_for_each(&command, word)
		free(*word);
	vec_release(&command);
	free(program);
	return err;
}

bool doctor_is_in_unit(void)
{
	return getenv(MARK);
}
