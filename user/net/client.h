/*
 * Posts to one HTTP server, directly or through a proxy. It waits, so it wants a thread.
 *
 * It is not libcurl, which Debian 12 cannot link statically. Nor is it evhttp, which in libevent
 * 2.1 closes a connected socket that it is given and dials the host itself, so that https could
 * not go through a tunnel that CONNECT has opened.
 */
#pragma once

#include "net/connection.h"
#include "net/message.h"

struct client;

struct client_options {
	const char *url;
	const char *route; /* added to the URL's path */
	const char *proxy; /* NULL leaves it to the environment */
	struct tls_files tls;
	uint64_t timeout_ns; /* for a whole request, from the name's look-up to the answer */
};

struct client_request {
	const char *query;   /* may be NULL */
	const char *headers; /* whole lines, each with its CRLF */
	const void *body;
	size_t size;
	int cancel_fd; /* see struct connection */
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
		struct http_response *response, struct error *error);
