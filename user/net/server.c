#include "net/server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <stdarg.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "net/host.h"
#include "net/message.h"

#define LINGER_NS NS_PER_S

struct exchange {
	struct server *server;
	TAILQ_ENTRY(exchange) link;
	enum {
		READING,
		HANDLING,
		WRITING,
		LINGERING, /* closing with input unread would reset the connection, reply and all */
	} state;
	struct bufferevent *stream;
	struct event *deadline;
	struct http_head head;
	struct evkeyvalq parameters;
	bool head_only;
	void (*abandoned)(void *context);
	void *context;
};

struct server {
	struct event_base *loop;
	server_handler_fn *handler;
	void *context;
	struct evconnlistener *listener;
	struct server_address address;
	struct event *resume;
	TAILQ_HEAD(, exchange) exchanges; /* oldest first */
	size_t count;
};

static const char *status_text(int status)
{
	static const struct {
		int status;
		const char *text;
	} known[] = {
		{ 200, "OK" },
		{ 400, "Bad Request" },
		{ 401, "Unauthorized" },
		{ 403, "Forbidden" },
		{ 404, "Not Found" },
		{ 405, "Method Not Allowed" },
		{ 408, "Request Timeout" },
		{ 413, "Content Too Large" },
		{ 431, "Request Header Fields Too Large" },
		{ 503, "Service Unavailable" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (known[i].status == status)
			return known[i].text;
	return "Error";
}

static void exchange_free(struct exchange *exchange)
{
	if (exchange->state == HANDLING && exchange->abandoned)
		exchange->abandoned(exchange->context);
	TAILQ_REMOVE(&exchange->server->exchanges, exchange, link);
	exchange->server->count--;
	evhttp_clear_headers(&exchange->parameters);
	event_free(exchange->deadline);
	bufferevent_free(exchange->stream);
	free(exchange);
}

static void allow(struct exchange *exchange, uint64_t ns)
{
	struct timeval timeout = duration_to_timeval(ns);

	evtimer_add(exchange->deadline, &timeout);
}

static void free_body(const void *body, size_t size, void *unused)
{
	free((void *)body);
}

void exchange_reply(struct exchange *exchange, const struct reply *reply)
{
	struct evbuffer *out = bufferevent_get_output(exchange->stream);

	evbuffer_add_printf(out,
			    "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s%s"
			    "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
			    "Connection: close\r\n\r\n",
			    reply->status, status_text(reply->status),
			    reply->type ? reply->type : "text/plain; charset=utf-8", reply->size,
			    reply->headers ? reply->headers : "",
			    reply->status == 503 ? "Retry-After: 1\r\n" : "");
	if (exchange->head_only || !reply->size ||
	    evbuffer_add_reference(out, reply->body, reply->size, free_body, NULL))
		free(reply->body);
	exchange->state = WRITING;
	bufferevent_disable(exchange->stream, EV_READ);
	allow(exchange, SERVER_REPLY_NS);
}

void exchange_say(struct exchange *exchange, int status, const char *format, ...)
{
	struct reply reply = { status, .headers = status == 405 ? "Allow: GET, HEAD\r\n" : NULL };
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	reply.body = xasprintf("%s\n", text);
	reply.size = strlen(reply.body);
	exchange_reply(exchange, &reply);
}

static void dispatch(struct exchange *exchange)
{
	const char *method = exchange->head.words[0];
	const char *length = exchange_header(exchange, "Content-Length");
	char *query = exchange->head.words[1];

	strsep(&query, "?");
	exchange->head_only = !strcmp(method, "HEAD");
	exchange->state = HANDLING;
	evtimer_del(exchange->deadline);
	if (!text_starts_with(exchange->head.words[2], "HTTP/1."))
		exchange_say(exchange, 400, "This server speaks HTTP/1.1.");
	else if (!exchange->head_only && strcmp(method, "GET"))
		exchange_say(exchange, 405, "Use GET.");
	else if ((length && strcmp(length, "0")) || exchange_header(exchange, "Transfer-Encoding"))
		exchange_say(exchange, 413, "A request has no body here.");
	else if (query && evhttp_parse_query_str(query, &exchange->parameters))
		exchange_say(exchange, 400, "A query reads NAME=VALUE&NAME=VALUE.");
	else
		exchange->server->handler(exchange->server->context, exchange);
}

static void on_input(struct bufferevent *stream, void *context)
{
	struct evbuffer *in = bufferevent_get_input(stream);
	struct exchange *exchange = context;
	size_t size = evbuffer_get_length(in);
	ssize_t length;

	if (exchange->state != READING) {
		evbuffer_drain(in, size);
		return;
	}
	length = http_head_parse((char *)evbuffer_pullup(in, -1), size, &exchange->head);
	if (length == -EMSGSIZE)
		exchange_say(exchange, 431, "A request may have %d bytes, and %d headers.",
			     HTTP_HEAD_MAX, HTTP_FIELDS_MAX);
	else if (length == -EBADMSG)
		exchange_say(exchange, 400, "This is not HTTP.");
	else if (length > 0)
		dispatch(exchange);
}

static void on_written(struct bufferevent *stream, void *context)
{
	struct exchange *exchange = context;

	if (exchange->state != WRITING)
		return;
	exchange->state = LINGERING;
	shutdown(bufferevent_getfd(stream), SHUT_WR);
	bufferevent_enable(stream, EV_READ);
	allow(exchange, LINGER_NS);
}

static void on_closed(struct bufferevent *stream, short what, void *exchange)
{
	exchange_free(exchange);
}

static void on_deadline(int fd, short what, void *context)
{
	struct exchange *exchange = context;

	if (exchange->state == READING)
		exchange_say(exchange, 408, "The request came too slowly.");
	else
		exchange_free(exchange);
}

static void turn_away(int fd)
{
	static const char busy[] = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n"
				   "Content-Length: 0\r\nConnection: close\r\n\r\n";

	send(fd, busy, strlen(busy), MSG_NOSIGNAL);
}

/* Whoever has been slowest to ask gives way, so that idle connections cannot lock a probe out. */
static bool make_room(struct server *server)
{
	struct exchange *exchange;

	TAILQ_FOREACH(exchange, &server->exchanges, link)
	{
		if (exchange->state == READING)
			turn_away(bufferevent_getfd(exchange->stream));
		if (exchange->state == READING || exchange->state == LINGERING) {
			exchange_free(exchange);
			return true;
		}
	}
	return false;
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *peer, int size,
		      void *context)
{
	struct server *server = context;
	struct exchange *exchange;

	if (server->count >= SERVER_CONNECTIONS_MAX && !make_room(server)) {
		turn_away(fd);
		close(fd);
		return;
	}
	exchange = xcalloc(1, sizeof(*exchange));
	exchange->server = server;
	exchange->stream = bufferevent_socket_new(server->loop, fd, BEV_OPT_CLOSE_ON_FREE);
	exchange->deadline = evtimer_new(server->loop, on_deadline, exchange);
	TAILQ_INIT(&exchange->parameters);
	TAILQ_INSERT_TAIL(&server->exchanges, exchange, link);
	server->count++;
	bufferevent_setcb(exchange->stream, on_input, on_written, on_closed, exchange);
	bufferevent_enable(exchange->stream, EV_READ);
	allow(exchange, SERVER_REQUEST_NS);
}

/*
 * Out of descriptors, most likely. The socket stays readable, so trying again at once would
 * spin.
 */
static void on_accept_failed(struct evconnlistener *listener, void *context)
{
	struct server *server = context;

	evconnlistener_disable(listener);
	evtimer_add(server->resume, &(struct timeval){ .tv_usec = 100000 });
}

static void on_resume(int fd, short what, void *context)
{
	struct server *server = context;

	if (server->listener)
		evconnlistener_enable(server->listener);
}

/* A kernel may be built or booted without it. */
static bool has_ipv6(void)
{
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && !close(fd);
}

int server_address_parse(const char *text, struct server_address *address, struct error *error)
{
	const char *colon = strrchr(text, ':');
	int bracket = colon && *text == '[' && colon[-1] == ']';
	bool v6 = colon == text ? has_ipv6() : bracket;
	char host[64] = "127.0.0.1";
	uint64_t port;

	memset(address, 0, sizeof(*address));
	if (colon == text)
		snprintf(host, sizeof(host), "%s", v6 ? "::" : "0.0.0.0");
	else if (colon && !text_starts_with(text, "localhost:"))
		snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * bracket,
			 text + bracket);
	address->any.sa_family = v6 ? AF_INET6 : AF_INET;
	if (!text_to_number(colon ? colon + 1 : text, 0, UINT16_MAX, &port) ||
	    !inet_pton(address->any.sa_family, host,
		       v6 ? (void *)&address->v6.sin6_addr : &address->v4.sin_addr))
		return error_set(error, -EINVAL,
				 "'%s' is not an address to listen on\n"
				 "Give a port, which means loopback, or IP:PORT, or [IPV6]:PORT.",
				 text);
	address->v4.sin_port = htons(port); /* both families keep it there */
	address->loopback = host_is_loopback(host);
	return 0;
}

static const char *address_text(const struct server_address *address, char text[static 64])
{
	bool v6 = address->any.sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN] = "";

	inet_ntop(address->any.sa_family,
		  v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr, host,
		  sizeof(host));
	snprintf(text, 64, v6 ? "[%s]:%d" : "%s:%d", host, ntohs(address->v4.sin_port));
	return text;
}

/* [::] takes IPv4 too, whatever net.ipv6.bindv6only says. */
static int bind_socket(const struct server_address *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), err;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ true }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ true }, sizeof(int));
	if (address->any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ false }, sizeof(int));
	if (!bind(fd, &address->any, sizeof(address->v6)) &&
	    !listen(fd, 2 * SERVER_CONNECTIONS_MAX))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static int bind_listener(struct server *server, const struct server_address *address)
{
	int fd = bind_socket(address);

	if (fd < 0)
		return fd;
	server->listener = evconnlistener_new(server->loop, on_accept, server,
					      LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
	if (!server->listener) {
		close(fd);
		return -ENOMEM;
	}
	evconnlistener_set_error_cb(server->listener, on_accept_failed);
	server->address = *address;
	return 0;
}

int server_listen(struct server *server, const struct server_address *address, struct error *error)
{
	struct server_address bound = server->address;
	bool was_listening = server->listener;
	char text[64];
	int result;

	if (was_listening && address && !memcmp(&address->v6, &bound.v6, sizeof(bound.v6)))
		return 0;
	/* The old one goes first: the new one may want the same port. */
	if (was_listening)
		evconnlistener_free(server->listener);
	server->listener = NULL;
	if (!address)
		return 0;
	if ((result = bind_listener(server, address))) {
		if (was_listening)
			bind_listener(server, &bound);
		return error_set(error, result, "cannot listen on %s: %m\nChoose another address.",
				 address_text(address, text));
	}
	getsockname(evconnlistener_get_fd(server->listener), &bound.any,
		    &(socklen_t){ sizeof(bound.v6) });
	log_info("listening on http://%s/", address_text(&bound, text));
	return 0;
}

struct server *server_new(struct event_base *loop, server_handler_fn *handler, void *context)
{
	struct server *server = xmalloc(sizeof(*server));

	*server = (struct server){ loop, handler, context,
				   .resume = evtimer_new(loop, on_resume, server) };
	TAILQ_INIT(&server->exchanges);
	return server;
}

void server_free(struct server *server)
{
	for (struct exchange *at = TAILQ_FIRST(&server->exchanges), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		exchange_free(at);
	}
	if (server->listener)
		evconnlistener_free(server->listener);
	event_free(server->resume);
	free(server);
}

const char *exchange_path(const struct exchange *exchange)
{
	return exchange->head.words[1];
}

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
	const char *value = evhttp_find_header(&exchange->parameters, name);

	return value && *value ? value : NULL;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
	return http_head_find(&exchange->head, name);
}

void exchange_defer(struct exchange *exchange, void (*abandoned)(void *context), void *context)
{
	exchange->abandoned = abandoned;
	exchange->context = context;
}
