/* Reads HTTP/1.x messages from memory, within fixed bounds. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

#define HTTP_HEAD_MAX 16384
#define HTTP_FIELDS_MAX 100
#define HTTP_BODY_MAX 16384 /* all that is kept of a response's */

/* A request or status line, and the headers. It points into itself, so it cannot be moved. */
struct http_head {
	char *words[3]; /* the last is the rest of the line, and may be empty */
	struct http_field {
		char *name, *value;
	} fields[HTTP_FIELDS_MAX];
	size_t count;
	char text[HTTP_HEAD_MAX + 1];
};

struct http_response {
	struct http_head head;
	int status;    /* 0 until a final status has been read */
	bool reusable; /* the connection may carry another request */
	size_t size;
	char body[HTTP_BODY_MAX + 1]; /* with a NUL after it */
};

/* Returns the head's length, -EAGAIN where more must come, -EMSGSIZE or -EBADMSG. */
ssize_t http_head_parse(const char *bytes, size_t size, struct http_head *head);

/* The value of the first header of that name, or NULL. */
const char *http_head_find(const struct http_head *head, const char *name);

/* Fails as http_head_parse() does. The status stands even where the body is then at fault. */
int http_response_parse(const char *bytes, size_t size, struct http_response *response);

/* How long a Retry-After header asks to wait, whether it gives seconds or a date. */
bool http_retry_after(const struct http_head *head, uint64_t wall_ns, uint64_t *wait_ns);

/* Whether they can be sent as a header without becoming anything else. */
bool http_field_valid(const char *name, const char *value);
