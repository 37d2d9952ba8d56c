#include "net/message.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool is_control(unsigned char byte)
{
	return (byte < ' ' && byte != '\t') || byte == 0x7f;
}

bool http_field_valid(const char *name, const char *value)
{
	for (const char *at = name; *at; at++)
		if (!isascii(*at) || (!isalnum(*at) && !strchr("!#$%&'*+-.^_`|~", *at)))
			return false;
	for (const char *at = value; *at; at++)
		if (is_control(*at))
			return false;
	return *name;
}

/* Up to and with the first empty line. */
static ssize_t head_length(const char *bytes, size_t size)
{
	size_t line = 0;

	for (size_t at = 0; at < MIN(size, HTTP_HEAD_MAX); at++) {
		if (bytes[at] == '\n' && !line)
			return at + 1;
		if (bytes[at] == '\n')
			line = 0;
		else if (!is_control(bytes[at]))
			line++;
		else if (bytes[at] != '\r' || (at + 1 < size && bytes[at + 1] != '\n'))
			return -EBADMSG;
	}
	return size >= HTTP_HEAD_MAX ? -EMSGSIZE : -EAGAIN;
}

static char *next_line(char **rest)
{
	char *line = strsep(rest, "\n"), *end = line + strlen(line);

	while (end > line && strchr("\r \t", end[-1]))
		*--end = '\0';
	return line;
}

ssize_t http_head_parse(const char *bytes, size_t size, struct http_head *head)
{
	ssize_t length = head_length(bytes, size);
	char *rest = head->text, *line;

	head->count = 0;
	if (length < 0)
		return length;
	*(char *)mempcpy(head->text, bytes, length) = '\0';
	line = next_line(&rest);
	head->words[0] = strsep(&line, " ");
	head->words[1] = strsep(&line, " ");
	head->words[2] = line ? line : "";
	if (!head->words[1])
		return -EBADMSG;
	while (*(line = next_line(&rest))) {
		char *name = strsep(&line, ":");

		if (!line || !http_field_valid(name, line))
			return -EBADMSG;
		if (head->count == HTTP_FIELDS_MAX)
			return -EMSGSIZE;
		head->fields[head->count++] =
			(struct http_field){ name, line + strspn(line, " \t") };
	}
	return length;
}

const char *http_head_find(const struct http_head *head, const char *name)
{
	for (size_t i = 0; i < head->count; i++)
		if (!strcasecmp(head->fields[i].name, name))
			return head->fields[i].value;
	return NULL;
}
