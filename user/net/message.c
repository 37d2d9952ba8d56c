#include "net/message.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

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

/* Keeps what has come of the next `wanted` bytes. */
static int take_body(struct http_response *response, const char **at, const char *end,
		     uint64_t wanted)
{
	size_t room = HTTP_BODY_MAX - response->size;
	size_t size = MIN(MIN(wanted, room), (size_t)(end - *at));

	*(char *)mempcpy(response->body + response->size, *at, size) = '\0';
	response->size += size;
	*at += size;
	return size == wanted ? 0 : size == room ? -EMSGSIZE : -EAGAIN;
}

/* Returns whether the line had anything on it. */
static int skip_line(const char **at, const char *end)
{
	const char *start = *at, *newline = memchr(start, '\n', end - start);

	if (!newline)
		return -EAGAIN;
	*at = newline + 1;
	return *start != '\r' && *start != '\n';
}

static int take_chunks(struct http_response *response, const char **at, const char *end)
{
	int result;

	for (;;) {
		const char *line = *at;
		uint64_t size;

		if (skip_line(at, end) < 0)
			return -EAGAIN;
		if (!isxdigit((unsigned char)*line))
			return -EBADMSG;
		size = strtoull(line, NULL, 16); /* it stops at the newline, at the latest */
		if (!size)
			break;
		if ((result = take_body(response, at, end, size)) || (result = skip_line(at, end)))
			return result < 0 ? result : -EBADMSG;
	}
	while ((result = skip_line(at, end)) > 0)
		; /* a trailer */
	return result;
}

static int parse_body(struct http_response *response, const char **at, const char *end)
{
	const char *length = http_head_find(&response->head, "Content-Length");
	uint64_t size = UINT64_MAX; /* until the connection ends */

	if (response->status == 204 || response->status == 304)
		return 0;
	if (http_head_find(&response->head, "Transfer-Encoding"))
		return take_chunks(response, at, end);
	if (length && !text_to_number(length, 0, INT64_MAX, &size))
		return -EBADMSG;
	return take_body(response, at, end, size);
}

int http_response_parse(const char *bytes, size_t size, struct http_response *response)
{
	struct http_head *head = &response->head;
	const char *at = bytes, *end = bytes + size, *connection;
	uint64_t status;
	int result;

	response->status = 0;
	response->reusable = false;
	response->body[response->size = 0] = '\0';
	do {
		ssize_t length = http_head_parse(at, end - at, head);

		if (memcmp(at, "HTTP/1.", MIN(end - at, 7)))
			return -EBADMSG;
		if (length < 0)
			return length;
		if (!text_to_number(head->words[1], 100, 599, &status))
			return -EBADMSG;
		at += length;
	} while (status < 200);
	response->status = status;
	result = parse_body(response, &at, end);
	connection = http_head_find(head, "Connection");
	response->reusable = !result && at == end && !strcmp(head->words[0], "HTTP/1.1") &&
			     !(connection && strcasestr(connection, "close"));
	return result;
}

bool http_retry_after(const struct http_head *head, uint64_t wall_ns, uint64_t *wait_ns)
{
	const char *text = http_head_find(head, "Retry-After");
	struct tm date = { 0 };
	uint64_t seconds;

	if (!text)
		return false;
	if (!text_to_number(text, 0, UINT64_MAX, &seconds)) {
		time_t now = wall_ns / NS_PER_S;

		if (!strptime(text, "%a, %d %b %Y %H:%M:%S GMT", &date))
			return false;
		seconds = MAX(timegm(&date), now) - now;
	}
	*wait_ns = MIN(seconds, UINT32_MAX) * NS_PER_S;
	return true;
}
