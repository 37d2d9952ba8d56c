#include "net/client.h"

#include <openssl/ssl.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/vec.h"

/* Room for a head, and for a body in small chunks. */
#define ANSWER_MAX (HTTP_HEAD_MAX + 2 * HTTP_BODY_MAX)

struct client {
	struct url url, proxy; /* the proxy's host is NULL where there is none */
	char *address;
	const char *path; /* within the address */
	VEC(struct http_field) headers;
	SSL_CTX *tls;
	uint64_t timeout_ns;
	struct connection connection;
};

static int choose_proxy(struct client *client, const char *proxy, struct error *error)
{
	if (!proxy && !(proxy = url_proxy_from_environment(&client->url)))
		return 0;
	return url_parse_proxy(proxy, &client->proxy, error);
}

static void join_route(struct client *client, const char *route)
{
	const char *path = client->url.path;
	int length = strlen(path);

	while (*route && length && path[length - 1] == '/')
		length--;
	/* Someone who gives the whole URL means no second route. */
	if (length >= (int)strlen(route) && text_starts_with(path + length - strlen(route), route))
		route = length ? "" : "/";
	client->address = xasprintf("%s://%s%.*s%s", client->url.tls ? "https" : "http",
				    client->url.authority, length, path, route);
	client->path = strchr(strstr(client->address, "://") + 3, '/');
}

struct client *client_new(const struct client_options *options, struct error *error)
{
	struct client *client = xcalloc(1, sizeof(*client));
	struct url *url = &client->url;
	char *host;

	client->connection.fd = -1;
	client->timeout_ns = options->timeout_ns;
	if (url_parse(options->url, url, error) || choose_proxy(client, options->proxy, error) ||
	    (url->tls && !(client->tls = tls_context_new(&options->tls, error)))) {
		client_free(client);
		return NULL;
	}
	join_route(client, options->route);
	host = xstrdup(url->authority);
	if (url->port == (url->tls ? 443 : 80))
		*strrchr(host, ':') = '\0';
	client_set_header(client, "Host", host, error);
	free(host);
	client_set_header(client, "User-Agent", "pybpf/" PYBPF_VERSION, error);
	if (url->authorization)
		client_set_header(client, "Authorization", url->authorization, error);
	return client;
}

void client_free(struct client *client)
{
	if (!client)
		return;
	connection_close(&client->connection);
	vec_for_each(&client->headers, header) {
		free(header->name);
		free(header->value);
	}
	vec_release(&client->headers);
	SSL_CTX_free(client->tls);
	url_release(&client->url);
	url_release(&client->proxy);
	free(client->address);
	free(client);
}

int client_set_header(struct client *client, const char *name, const char *value,
		      struct error *error)
{
	static const char *const framing[] = { "Content-Length", "Content-Type", "Content-Encoding",
					       "Transfer-Encoding" };

	if (!http_field_valid(name, value))
		return error_set(error, -EINVAL,
				 "this is not a header\n"
				 "A name has no spaces, and a value no control characters.");
	for (size_t i = 0; i < ARRAY_SIZE(framing); i++)
		if (!strcasecmp(name, framing[i]))
			return error_set(error, -EINVAL, "pybpf sets %s itself\nLeave it out.",
					 framing[i]);
	vec_for_each(&client->headers, header)
		if (!strcasecmp(header->name, name)) {
			free(header->value);
			header->value = xstrdup(value);
			return 0;
		}
	vec_push(&client->headers, (struct http_field){ xstrdup(name), xstrdup(value) });
	return 0;
}

const char *client_address(const struct client *client)
{
	return client->address;
}

static int receive(struct connection *connection, bool head_only, struct http_response *response,
		   struct error *error)
{
	char bytes[ANSWER_MAX];
	int result = -EAGAIN;
	size_t size = 0;

	response->status = 0;
	while (result == -EAGAIN && size < sizeof(bytes) && !(head_only && response->status)) {
		ssize_t some =
			connection_read(connection, bytes + size, sizeof(bytes) - size, error);

		if (some < 0)
			return response->status ? 0 : some;
		size += some;
		result = http_response_parse(bytes, size, response);
	}
	return response->status ? 0 : error_set(error, -EBADMSG, "the answer is not HTTP");
}

static int open_tunnel(struct client *client, struct http_response *response, struct error *error)
{
	const char *to = client->url.authority, *credentials = client->proxy.authorization;
	char *head = xasprintf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n", to, to,
			       credentials ? "Proxy-Authorization: " : "",
			       credentials ? credentials : "", credentials ? "\r\n" : "");
	int result = connection_write(&client->connection, head, strlen(head), error);

	free(head);
	if (result || (result = receive(&client->connection, true, response, error)))
		return result;
	if (response->status / 100 != 2)
		return error_set(error, -ECONNREFUSED, "the proxy %s answered CONNECT with %d",
				 client->proxy.authority, response->status);
	return 0;
}

static int reconnect(struct client *client, struct http_response *response, struct error *error)
{
	const struct url *next = client->proxy.host ? &client->proxy : &client->url;
	int result = connection_open(&client->connection, next, error);

	if (result || !client->tls)
		return result;
	if (client->proxy.host && (result = open_tunnel(client, response, error)))
		return result;
	return connection_secure(&client->connection, client->tls, client->url.host, error);
}

static char *request_head(const struct client *client, const struct client_request *request)
{
	bool forwarded = client->proxy.host && !client->tls;
	char *head = NULL;
	size_t size;
	FILE *out = open_memstream(&head, &size);

	fprintf(out, "POST %s", forwarded ? client->address : client->path);
	if (client->url.query)
		fprintf(out, "?%s", client->url.query);
	if (request->query)
		fprintf(out, "%c%s", client->url.query ? '&' : '?', request->query);
	fputs(" HTTP/1.1\r\n", out);
	vec_for_each(&client->headers, header)
		fprintf(out, "%s: %s\r\n", header->name, header->value);
	if (forwarded && client->proxy.authorization)
		fprintf(out, "Proxy-Authorization: %s\r\n", client->proxy.authorization);
	fprintf(out, "%sContent-Length: %zu\r\n\r\n", request->headers, request->size);
	fclose(out);
	return head;
}

static int exchange(struct client *client, const struct client_request *request,
		    struct http_response *response, struct error *error)
{
	struct connection *connection = &client->connection;
	char *head = request_head(client, request);
	int result = connection_write(connection, head, strlen(head), error);
	struct error unheard;

	free(head);
	if (!result &&
	    !(result = connection_write(connection, request->body, request->size, error)))
		return receive(connection, false, response, error);
	/* A server may refuse a request, and hang up, before it has all of it. */
	if (receive(connection, false, response, &unheard) || response->status < 400)
		return result;
	response->reusable = false;
	return 0;
}

int client_post(struct client *client, const struct client_request *request,
		struct http_response *response, struct error *error)
{
	struct connection *connection = &client->connection;
	int result = 0;

	connection->deadline_ns = clock_now() + client->timeout_ns;
	connection->cancel_fd = request->cancel_fd;
	if (!connection_is_idle(connection))
		result = reconnect(client, response, error);
	if (!result)
		result = exchange(client, request, response, error);
	if (result || !response->reusable)
		connection_close(connection);
	return result;
}
