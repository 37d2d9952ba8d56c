/* Posts to one HTTP server through libcurl. It waits, so it needs a thread. */
#pragma once

#include "net/tls.h"

#define CLIENT_BODY_MAX 16384 /* all that is kept of a response's */

struct client;

struct client_options {
	const char *url;
	const char *route; /* added to the URL's path */
	const char *proxy; /* NULL leaves it to the environment */
	struct tls_files tls;
	uint64_t timeout_ns; /* for a whole request, from the name's look-up to the answer */
};

struct client_request {
	const char *query;	    /* may be NULL */
	const char *const *headers; /* "Name: value", up to a NULL */
	const void *body;
	size_t size;
	int cancel_fd; /* the request is given up once this is readable */
};

struct client_response {
	int status;
	char type[64]; /* the start of its Content-Type, or "" */
	bool has_retry_after;
	uint64_t retry_after_ns;
	size_t size;
	char body[CLIENT_BODY_MAX + 1]; /* with a NUL after it */
};

/* It connects to nothing yet. */
struct client *client_new(const struct client_options *options, struct error *error);
void client_free(struct client *client);

/* For every request, in place of any earlier header of that name. */
int client_set_header(struct client *client, const char *name, const char *value,
		      struct error *error);

/* The URL with no password or query in it, for messages. */
const char *client_address(const struct client *client);

/* Succeeds if a status came back, whichever it was. */
int client_post(struct client *client, const struct client_request *request,
		struct client_response *response, struct error *error);
