/* Reads the head of an HTTP/1.x request from memory, within fixed bounds. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

#define HTTP_HEAD_MAX 16384
#define HTTP_FIELDS_MAX 100

/* The request line, and the headers. It points into itself, so it cannot be moved. */
struct http_head {
	char *words[3]; /* the last is the rest of the line, and may be empty */
	struct http_field {
		char *name, *value;
	} fields[HTTP_FIELDS_MAX];
	size_t count;
	char text[HTTP_HEAD_MAX + 1];
};

/* Returns the head's length, -EAGAIN where more must come, -EMSGSIZE or -EBADMSG. */
ssize_t http_head_parse(const char *bytes, size_t size, struct http_head *head);

/* The value of the first header of that name, or NULL. */
const char *http_head_find(const struct http_head *head, const char *name);

/* Whether they can be sent as a header without becoming anything else. */
bool http_field_valid(const char *name, const char *value);
