/*
 * Answers GET requests on an event loop, one for each connection.
 *
 * It is not evhttp, which in libevent 2.1 has no limit on connections and times only the gaps
 * between bytes. With a timeout of 3 s, that still held all of 500 clients after 15 s of a byte a
 * second. Any local user could so take the descriptors that sampling and the store need.
 */
#pragma once

#include <netinet/in.h>

#include "base/clock.h"
#include "base/error.h"

#define SERVER_CONNECTIONS_MAX 64
#define SERVER_REQUEST_NS (3 * NS_PER_S) /* for a whole request to arrive */
#define SERVER_REPLY_NS (60 * NS_PER_S)	 /* for a whole reply to be taken */

struct event_base;
struct exchange;
struct server;

struct server_address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	bool loopback;
};

struct reply {
	int status;
	const char *type;    /* NULL for plain text */
	const char *headers; /* whole lines, each with its CRLF; or NULL */
	char *body;	     /* exchange_reply() takes it, and will free() it */
	size_t size;
};

/* Replies to the exchange, at once or after exchange_defer(). */
typedef void server_handler_fn(void *context, struct exchange *exchange);

/* PORT (on loopback), :PORT (everywhere), localhost:PORT, IPV4:PORT or [IPV6]:PORT. */
int server_address_parse(const char *text, struct server_address *address, struct error *error);

/* It listens nowhere yet. */
struct server *server_new(struct event_base *loop, server_handler_fn *handler, void *context);
void server_free(struct server *server);

/* Moves to this address, or to none for NULL. If that fails it stays where it was. */
int server_listen(struct server *server, const struct server_address *address, struct error *error);

const char *exchange_path(const struct exchange *exchange);

/* These give NULL for what the request does not have. */
const char *exchange_parameter(const struct exchange *exchange, const char *name);
const char *exchange_header(const struct exchange *exchange, const char *name);

/* The reply will come later, unless `abandoned` is called first: then the exchange is gone. */
void exchange_defer(struct exchange *exchange, void (*abandoned)(void *context), void *context);

/* After either of these the exchange is gone. */
void exchange_reply(struct exchange *exchange, const struct reply *reply);
void exchange_say(struct exchange *exchange, int status, const char *format, ...) PRINTF(3);
