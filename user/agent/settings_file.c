/* Reads the config file: KEY = VALUE lines, and a [labels] section. */
#include <ini.h>
#include <string.h>

#include "agent/settings.h"
#include "agent/text_file.h"
#include "base/text.h"

struct reading {
	struct settings *settings;
	const char *path;
	struct text_file file;
	struct error *error;
	int failed_at; /* a line, or 0 */
};

/* inih takes only a semicolon for the start of a comment after a value. */
static void cut_comment(char *line)
{
	bool quoted = false;

	for (char *at = line; *at; at++) {
		quoted ^= *at == '"';
		if (!quoted && strchr("#;", *at) &&
		    (at == line || at[-1] == ' ' || at[-1] == '\t')) {
			*at = '\0';
			return;
		}
	}
}

/* inih sees no indentation, which it would take for a continued value. */
static char *feed_line(char *buffer, int size, void *context)
{
	struct reading *reading = context;
	char *line = reading->failed_at ? NULL : text_file_line(&reading->file);

	if (!line)
		return NULL;
	cut_comment(line);
	if (snprintf(buffer, size, "%s", line) < size - 2)
		return buffer;
	reading->failed_at = reading->file.number;
	error_format(reading->error,
		     "%s:%d: %.*s: the line is over %d bytes\nGive this setting as a flag.",
		     reading->path, reading->failed_at, (int)MIN(strcspn(line, "=: \t"), 40), line,
		     size - 3);
	return NULL;
}

static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static int set_key(struct reading *reading, char *key, const char *text, const char *origin)
{
	const char *path = reading->path;
	int id = 0, prefix = 0, result;
	char *whole;

	for (char *at = key; (at = strchr(at, '_'));)
		*at = '-';
	while (id < SETTING_COUNT && strcasecmp(key, setting_table[id].name))
		id++;
	if (id == SETTING_COUNT)
		return error_set(
			reading->error, -EINVAL,
			"%s: there is no such key\n`pybpf agent --check-config` lists them. "
			"A label of your own goes under [labels].",
			origin);
	if (reading->settings->values[id].origin)
		return error_set(reading->error, -EINVAL, "%s: it was set before, at %s\nKeep one.",
				 origin, reading->settings->values[id].origin);
	if ((setting_table[id].type == TYPE_FILE || setting_table[id].type == TYPE_DIRECTORY) &&
	    *text && *text != '/')
		prefix = text_basename(path) - path;
	whole = xasprintf("%.*s%s", prefix, path, text);
	result = settings_set(reading->settings, id, whole, origin, reading->error);
	free(whole);
	return result;
}

static int set_label(struct reading *reading, const char *key, const char *text, const char *origin)
{
	/* Whoever adds a line to the end of the file would otherwise get a label, and no word of
	 * it. */
	for (int id = 0; id < SETTING_COUNT; id++)
		if (!strcmp(key, setting_table[id].name))
			return error_set(
				reading->error, -EINVAL,
				"%s: this is a setting, not a label\nMove it above [labels].",
				origin);
	if (labels_find(&reading->settings->labels, key))
		return error_set(reading->error, -EINVAL, "%s: it was set before\nKeep one.",
				 origin);
	return settings_set_label(reading->settings, key, text, origin, reading->error);
}

static int on_pair(void *context, const char *section, const char *name, const char *value)
{
	struct reading *reading = context;
	char *copies[] = { xstrdup(section), xstrdup(name), xstrdup(value ? value : "") };
	char *group = text_trim(copies[0]), *key = text_trim(copies[1]);
	char *text = unquote(text_trim(copies[2]));
	char *origin = xasprintf("%s:%d: %s", reading->path, reading->file.number, key);
	int result;

	if (!*group || !strcasecmp(group, "agent"))
		result = set_key(reading, key, text, origin);
	else if (!strcasecmp(group, "labels"))
		result = set_label(reading, key, text, origin);
	else
		result = error_set(reading->error, -EINVAL,
				   "%s: there is no section [%s]\nThere are [agent] and [labels].",
				   origin, group);
	if (result)
		reading->failed_at = reading->file.number;
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		free(copies[i]);
	free(origin);
	return !result;
}

int settings_read(struct settings *settings, const char *path, struct error *error)
{
	struct reading reading = { settings, path, .error = error };
	int result = text_file_open(&reading.file, path, error);
	int line = result ? 0 : ini_parse_stream(feed_line, &reading, on_pair, &reading);

	if (line && line != reading.failed_at)
		error_format(error,
			     "%s:%d: this is neither KEY = VALUE nor a [section]\n"
			     "Begin a comment with #.",
			     path, line);
	text_file_close(&reading.file);
	return line || reading.failed_at ? -EINVAL : result;
}
