#include "top/command.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "target/title.h"
#include "top/terminal.h"

#define WORDS_MAX 64

struct words {
	char *text; /* which the others point into */
	const char *list[WORDS_MAX];
	size_t count;
};

static struct words words_of(const char *line)
{
	struct words words = { .text = xstrdup(line) };
	char *rest = words.text, *word;

	while (words.count < WORDS_MAX && (word = strsep(&rest, " ")))
		if (*word)
			words.list[words.count++] = word;
	return words;
}

/* How many words come before the script or the module. None do if it runs neither. */
static size_t interpreter_words(const struct words *words)
{
	if (!words->count || !program_is_interpreter(text_basename(words->list[0])))
		return 0;
	for (size_t at = 1; at < words->count; at++) {
		const char *word = words->list[at];

		if (*word != '-')
			return at;
		if (!word[1] || (word[1] != '-' && text_ends_with(word, "c")))
			return 0;
		at += !strcmp(word, "-X") || !strcmp(word, "-W");
	}
	return 0;
}

/* main.py and its like are told apart only by their directory. */
static const char *path_shorten(const char *path)
{
	static const char *const common[] = { "main.py", "__main__.py", "app.py",   "manage.py",
					      "run.py",	 "server.py",	"worker.py" };
	const char *name = text_basename(path);

	for (size_t at = 0; at < ARRAY_SIZE(common) && name - path > 1; at++)
		if (!strcmp(name, common[at]))
			return (const char *)(memrchr(path, '/', name - path - 1) ?: path - 1) + 1;
	return *name ? name : path;
}

char *command_shorten(const char *command_line)
{
	struct words words = words_of(command_line);
	char *shortened = xcalloc(strlen(command_line) + 1, 1), *end = shortened;
	size_t first = interpreter_words(&words);

	for (size_t at = first; at < words.count; at++)
		end = stpcpy(stpcpy(end, at > first ? " " : ""),
			     at == first ? path_shorten(words.list[at]) : words.list[at]);
	free(words.text);
	return shortened;
}

const char *command_role(const char *command_line)
{
	static const struct {
		const char *code, *role;
	} roles[] = {
		{ " from multiprocessing.spawn import ", "spawn" },
		{ " from multiprocessing.forkserver import ", "forkserver" },
		{ " from multiprocessing.resource_tracker import ", "tracker" },
	};

	for (size_t at = 0; at < ARRAY_SIZE(roles); at++)
		if (strstr(command_line, roles[at].code))
			return roles[at].role;
	return NULL;
}

/* An option with its value, or a word by itself. */
struct argument {
	char *whole;
	char *brief;	   /* the part of it that says most */
	const char *shown; /* one of those two, or NULL */
	bool names_code;
};

struct arguments {
	struct argument list[WORDS_MAX]; /* the first is the program */
	size_t count;
};

/* "shop.wsgi:app" or "jobs.py" */
static bool names_code(const char *word)
{
	const char *colon = strchr(word, ':');

	return (colon && !strchr(word, '/') && isalpha((unsigned char)colon[1])) ||
	       text_ends_with(word, ".py");
}

static struct argument argument_of(const char *option, const char *value, const char *more)
{
	struct argument argument = {
		.whole = option ? xasprintf("%s %s", option, value) : xstrdup(value),
		.names_code = names_code(value) || text_same(option, "--app") ||
			      text_same(option, "-A") || text_same(option, "--module"),
	};

	/* The end of a path says more than its start, and a number nothing without its option. */
	if (*value == '/' && *text_basename(value))
		argument.brief = xstrdup(text_basename(value));
	else if (argument.names_code && strchr(value, ':'))
		argument.brief = xasprintf("%.*s%s", (int)strcspn(value, ":"), value, more);
	else
		argument.brief = xstrdup(isalpha((unsigned char)*value) ? value : argument.whole);
	return argument;
}

static struct arguments arguments_of(const char *title, const char *more)
{
	struct words words = words_of(title);
	struct arguments arguments = { 0 };

	for (size_t at = 0; at < words.count; at++) {
		const char *word = words.list[at];
		bool has_value = *word == '-' && !strchr(word, '=') && at + 1 < words.count &&
				 *words.list[at + 1] != '-';

		arguments.list[arguments.count++] =
			has_value ? argument_of(word, words.list[++at], more)
				  : argument_of(NULL, word, more);
	}
	free(words.text);
	return arguments;
}

static char *join(const struct arguments *arguments, const char *more)
{
	const struct argument *list = arguments->list;
	size_t size = 1;
	char *text, *end;

	for (size_t at = 0; at < arguments->count; at++)
		size += strlen(list[at].shown ?: more) + 1;
	end = text = xcalloc(size, 1);
	for (size_t at = 0; at < arguments->count; at++)
		if (list[at].shown || (at && list[at - 1].shown && !text_ends_with(text, more)))
			end = stpcpy(stpcpy(end, at ? " " : ""), list[at].shown ?: more);
	return text;
}

static void show_if_it_fits(struct arguments *arguments, struct argument *argument,
			    const char *form, int cells, const char *more)
{
	const char *before = argument->shown;
	char *text;

	argument->shown = form;
	text = join(arguments, more);
	if (text_cells(text) > cells)
		argument->shown = before;
	free(text);
}

static bool has_words(const char *text, const char *words)
{
	size_t length = strlen(words);

	for (const char *at = text; (at = strstr(at, words)); at++)
		if ((at == text || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

typedef VEC(const char *) title_list;

/* The argument that most of the titles lack, or NULL if they have them all. */
static struct argument *most_distinctive(struct arguments *arguments, const title_list *titles)
{
	struct argument *best = NULL;
	size_t most = 0;

	for (size_t at = 1; at < arguments->count; at++) {
		struct argument *argument = &arguments->list[at];
		size_t lacking = 0;

		vec_for_each(titles, title)
			lacking += !has_words(*title, argument->whole);
		if (lacking > most || (lacking && lacking == most && argument->names_code))
			best = argument;
		most = MAX(most, lacking);
	}
	return best;
}

/* Shows as few arguments as tell the command from the others of its program, fit or not. */
static void show_distinctive(struct arguments *arguments, const struct process_list *list)
{
	const struct process_row *other;
	struct argument *argument;
	title_list alike = { 0 };

	table_for_each(&list->members, other)
		if (other->title && text_starts_with(other->title, arguments->list[0].whole))
			vec_push(&alike, other->title);
	while ((argument = most_distinctive(arguments, &alike))) {
		size_t left = 0;

		argument->shown = argument->names_code ? argument->whole : argument->brief;
		vec_for_each(&alike, title) {
			if (has_words(*title, argument->whole))
				alike.items[left++] = *title;
			else if (strstr(*title, argument->brief) && *argument->whole == '/')
				argument->shown = argument->whole;
		}
		alike.count = left;
	}
	vec_release(&alike);
}

char *command_fit(const struct process_list *list, const struct process_row *row, int cells,
		  const char *more)
{
	struct arguments arguments;
	struct argument *each, *end;
	char *text;

	if (text_cells(row->title) <= cells)
		return xstrdup(row->title);
	arguments = arguments_of(row->title, more);
	end = arguments.list + arguments.count;
	if (arguments.count) {
		arguments.list[0].shown = arguments.list[0].whole;
		show_distinctive(&arguments, list);
	}
	for (each = arguments.list; each < end; each++)
		if (each->names_code && !each->shown)
			show_if_it_fits(&arguments, each, each->brief, cells, more);
	for (each = arguments.list; each < end; each++)
		if (each->names_code)
			show_if_it_fits(&arguments, each, each->whole, cells, more);
	for (each = arguments.list; each < end; each++)
		if (each->shown)
			show_if_it_fits(&arguments, each, each->whole, cells, more);
	for (each = arguments.list; each < end; each++)
		show_if_it_fits(&arguments, each, each->whole, cells, more);
	text = join(&arguments, more);
	for (each = arguments.list; each < end; each++) {
		free(each->whole);
		free(each->brief);
	}
	return text;
}
