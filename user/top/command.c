#include "top/command.h"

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

static bool has_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

/* A word is worth most where the other commands of the same program lack it. */
static void weigh(const struct process_list *list, const struct words *words, long *weights)
{
	const struct process_row *other;

	for (size_t at = 1; at < words->count; at++) {
		const char *word = words->list[at];
		bool names_code = (strchr(word, ':') && !strchr(word, '/')) || strstr(word, ".py");

		weights[at] = names_code ? 2 : *word != '-' && strlen(word) > 2;
		table_for_each(&list->members, other)
			if (other->title && text_starts_with(other->title, words->list[0]) &&
			    !has_word(other->title, word))
				weights[at] += 4;
	}
}

static char *join(const struct words *words, const bool *kept, const char *more)
{
	size_t size = 1;
	char *text, *end;

	for (size_t at = 0; at < words->count; at++)
		size += strlen(words->list[at]) + strlen(more) + 1;
	end = text = xcalloc(size, 1);
	for (size_t at = 0; at < words->count; at++)
		if (kept[at] || kept[at - 1])
			end = stpcpy(stpcpy(end, at ? " " : ""), kept[at] ? words->list[at] : more);
	return text;
}

char *command_fit(const struct process_list *list, const struct process_row *row, int cells,
		  const char *more)
{
	bool kept[WORDS_MAX] = { true }, tried[WORDS_MAX] = { true };
	long weights[WORDS_MAX] = { 0 };
	struct words words;
	char *text;

	if (text_cells(row->title) <= cells)
		return xstrdup(row->title);
	words = words_of(row->title);
	weigh(list, &words, weights);
	for (size_t round = 1; round < words.count; round++) {
		size_t best = 0;

		for (size_t at = 1; at < words.count; at++)
			if (!tried[at] && (!best || weights[at] > weights[best]))
				best = at;
		tried[best] = kept[best] = true;
		text = join(&words, kept, more);
		/* The end of a path says more than its start. */
		if (text_cells(text) > cells && *words.list[best] == '/') {
			words.list[best] = text_basename(words.list[best]);
			free(text);
			text = join(&words, kept, more);
		}
		kept[best] = text_cells(text) <= cells || round == 1;
		free(text);
	}
	text = join(&words, kept, more);
	free(words.text);
	return text;
}
