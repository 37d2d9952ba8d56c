#include "target/title.h"

#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "target/memory.h"
#include "target/proc.h"

#define COMM_MAX 15
#define AUXV_MAX 64
#define SMALLEST_PAGE 4096
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

static const char *after_prefix(const char *text, const char *prefix)
{
	return text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

bool program_is_interpreter(const char *name)
{
	const char *rest = after_prefix(name, "python") ?: after_prefix(name, "pypy") ?: after_prefix(name, "platform-python");

	if (!rest)
		return false;
	rest += strspn(rest, "0123456789.");
	rest += strspn(rest, "dmt");
	return !*rest || !strcmp(rest, "-c") || !strcmp(rest, "-dbg");
}

static const char *argument_after(const char *argument, const char *end)
{
	argument += strlen(argument) + 1;
	return argument < end ? argument : NULL;
}

static bool takes_next_argument(const char *option)
{
	const char *letter = option[1] == '-' ? NULL : strpbrk(option, "WX");

	return (letter && !letter[1]) || !strcmp(option, "--check-hash-based-pycs") ||
	       !strcmp(option, "--jit");
}

/* Python's own options come first. What follows -c, or the - for stdin, is no script. */
static const char *script_of(const char *program, const char *end)
{
	for (const char *at = program; (at = argument_after(at, end));) {
		const char *letter;

		if (*at != '-')
			return text_basename(at);
		letter = at[1] == '-' ? NULL : strpbrk(at, "cmWX");
		if (!at[1] || (letter && *letter == 'c'))
			return NULL;
		if (letter && *letter == 'm')
			return letter[1] ? letter + 1 : argument_after(at, end);
		if (takes_next_argument(at) && !(at = argument_after(at, end)))
			return NULL;
	}
	return NULL;
}

/* A title is one string, with nothing but NULs after it. */
bool arguments_are_title(const char *arguments, size_t size)
{
	char *first = xstrndup(arguments, size);
	size_t second = strlen(first) + 1;
	bool title = !program_is_interpreter(text_basename(first)) ||
		     (second < size && !arguments[second]);

	free(first);
	return title;
}

char *arguments_script(const char *arguments, size_t size)
{
	char *copy = xcalloc(size + 1, 1), *name;
	const char *script;

	memcpy(copy, arguments, size);
	script = arguments_are_title(copy, size) ? NULL : script_of(copy, copy + size);
	name = script && *script ? text_printable(script) : NULL;
	free(copy);
	return name;
}

/* The path ends the stack, so a read must not run on into the next page. */
static void read_string(int pid, uint64_t address, char *text, size_t size)
{
	struct memory memory = memory_of_process(pid);

	for (size_t at = 0, some; at < size - 1 && !memchr(text, '\0', at); at += some) {
		some = MIN(size - 1 - at, SMALLEST_PAGE - (address + at) % SMALLEST_PAGE);
		if (memory_read(&memory, address + at, text + at, some))
			return;
	}
}

void proc_exec_path(int pid, char *path, size_t size)
{
	Elf64_auxv_t vector[AUXV_MAX] = { 0 };

	memset(path, 0, size);
	proc_read(pid, "auxv", (char *)vector, sizeof(vector));
	for (size_t i = 0; i < AUXV_MAX; i++)
		if (vector[i].a_type == AT_EXECFN)
			read_string(pid, vector[i].a_un.a_val, path, size);
}

static bool read_comm(int tid, char comm[static COMM_MAX + 2])
{
	ssize_t length = proc_read(tid, "comm", comm, COMM_MAX + 2);

	comm[MAX(length - 1, 0)] = '\0';
	return length > 1;
}

/* A new thread takes the comm of the one that starts it, which may be an earlier title. */
static bool may_be_title(int pid, const char *comm, const char *program)
{
	char main[COMM_MAX + 2], title[COMM_MAX + 1] = "";

	proc_read(pid, "cmdline", title, sizeof(title));
	if (!read_comm(pid, main) || !strcmp(comm, title))
		return true;
	return strncmp(main, program, COMM_MAX) && comm[strspn(comm, PLAIN_CHARACTERS)];
}

char *comm_without_title(int pid, const char *comm, const char *program)
{
	if (strncmp(comm, program, COMM_MAX) && may_be_title(pid, comm, program))
		return xstrdup(program);
	return text_printable(comm);
}

char *proc_thread_name(int pid, int tid, const char *program)
{
	char comm[COMM_MAX + 2];

	return read_comm(tid, comm) ? comm_without_title(pid, comm, program) : NULL;
}
