#include "net/client.h"

#include <openssl/x509.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/vec.h"
#include "net/libcurl.h"
#include "net/message.h"
#include "net/url.h"

#define POLL_MS 60000 /* libcurl wakes sooner for its own time-outs */

/* A number must be passed as a long. */
#define set_option(client, option, value)                                                          \
	libcurl.easy_setopt((client)->easy, CURLOPT_##option, value)

struct client {
	struct url url, proxy; /* the proxy's host is NULL where there is none */
	char *address;
	VEC(struct http_field) headers;
	CURL *easy;
	CURLM *multi; /* holds the connection between requests */

	/* These describe the request that is under way. */
	char detail[CURL_ERROR_SIZE];
	size_t head_size;
	bool head_complete;
};

static char *join_route(const struct url *url, const char *route)
{
	int length = strlen(url->path);

	while (*route && length && url->path[length - 1] == '/')
		length--;
	/* Someone who gives the whole URL means no second route. */
	if (length >= (int)strlen(route) &&
	    text_starts_with(url->path + length - strlen(route), route))
		route = "";
	return xasprintf("%s://%s%.*s%s", url->tls ? "https" : "http", url->authority, length,
			 url->path, route);
}

static int use_proxy(struct client *client, const char *given, struct error *error)
{
	const char *proxy = given ?: url_proxy_from_environment(&client->url);
	int result = proxy ? url_parse_proxy(proxy, &client->proxy, error) : 0;
	char *exceptions = given ? xstrdup("") : url_no_proxy_from_environment(&client->url);
	/* The port is spelled out, because libcurl would take 1080 for a proxy that has none. */
	char *whole =
		xasprintf("%s%s", client->proxy.credentials ?: "", client->proxy.authority ?: "");

	set_option(client, PROXY, whole);
	set_option(client, NOPROXY, exceptions);
	free(whole);
	free(exceptions);
	return result;
}

static void use_tls(struct client *client, const struct tls_files *files)
{
	set_option(client, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	set_option(client, CAINFO, files->authorities ?: tls_system_authorities());
	set_option(client, CAPATH,
		   files->authorities ? NULL : getenv("SSL_CERT_DIR") ?: "/etc/ssl/certs");
	set_option(client, SSLCERT, files->certificate);
	set_option(client, SSLKEY, files->key);
	set_option(client, KEYPASSWD, ""); /* or OpenSSL would ask on the terminal */
}

/* A server that never ends its headers is cut off. */
static size_t on_header(const char *line, size_t one, size_t size, void *context)
{
	struct client *client = context;

	client->head_size += size;
	client->head_complete |= size && (*line == '\r' || *line == '\n');
	if (size > strlen("HTTP/") && text_starts_with(line, "HTTP/"))
		client->head_complete = false;
	return client->head_size <= HTTP_HEAD_MAX ? size : 0;
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *context)
{
	struct client_response *response = context;
	size_t kept = MIN(size, CLIENT_BODY_MAX - response->size);

	*(char *)mempcpy(response->body + response->size, bytes, kept) = '\0';
	response->size += kept;
	return kept;
}

static void use_defaults(struct client *client, uint64_t timeout_ns)
{
	set_option(client, USERAGENT, "pybpf/" PYBPF_VERSION);
	set_option(client, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1); /* as in the static binary */
	set_option(client, TIMEOUT_MS, (long)(timeout_ns / NS_PER_MS));
	set_option(client, NOSIGNAL, 1L);
	set_option(client, QUICK_EXIT, 1L); /* or giving up would wait for getaddrinfo() */
	set_option(client, ERRORBUFFER, client->detail);
	set_option(client, SUPPRESS_CONNECT_HEADERS, 1L);
	set_option(client, HEADERFUNCTION, on_header);
	set_option(client, HEADERDATA, client);
	set_option(client, WRITEFUNCTION, on_body);
}

static int client_open(struct client *client, const struct client_options *options,
		       struct error *error)
{
	int result = url_parse(options->url, &client->url, error);

	if (result)
		return result;
	client->address = join_route(&client->url, options->route);
	if (!(client->easy = libcurl.easy_init()) || !(client->multi = libcurl.multi_init()))
		return error_set(error, -ENOMEM, "cannot start libcurl: %m");
	use_defaults(client, options->timeout_ns);
	use_tls(client, &options->tls);
	return use_proxy(client, options->proxy, error);
}

struct client *client_new(const struct client_options *options, struct error *error)
{
	struct client *client = xcalloc(1, sizeof(*client));

	if (!client_open(client, options, error))
		return client;
	client_free(client);
	return NULL;
}

void client_free(struct client *client)
{
	if (!client)
		return;
	if (client->easy) {
		libcurl.easy_cleanup(client->easy);
		libcurl.multi_cleanup(client->multi);
	}
	vec_for_each(&client->headers, header) {
		free(header->name);
		free(header->value);
	}
	vec_release(&client->headers);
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

/* To libcurl, "Name:" leaves a header out, and "Name;" sends an empty one. */
static struct curl_slist *list_headers(const struct client *client, const char *const *more)
{
	struct curl_slist *list = libcurl.slist_append(NULL, "Expect:");

	vec_for_each(&client->headers, header) {
		char *line = xasprintf("%s%s%s", header->name, *header->value ? ": " : ";",
				       header->value);

		list = libcurl.slist_append(list, line);
		free(line);
	}
	for (; *more; more++)
		list = libcurl.slist_append(list, *more);
	return list;
}

static void aim_at(struct client *client, const char *query)
{
	const char *own = client->url.query, *host = strstr(client->address, "//") + 2;
	char *url = xasprintf("%.*s%s%s%s%s%s%s", (int)(host - client->address), client->address,
			      client->url.credentials, host, own || query ? "?" : "", own ?: "",
			      own && query ? "&" : "", query ?: "");

	set_option(client, URL, url);
	free(url);
}

/* Unlike curl_easy_perform(), this can be called off at once. */
static CURLcode perform(struct client *client, int cancel_fd)
{
	struct curl_waitfd cancel = { cancel_fd, CURL_WAIT_POLLIN, 0 };
	const CURLMsg *done;
	CURLcode code;
	int count;

	libcurl.multi_add_handle(client->multi, client->easy);
	while (!cancel.revents && !libcurl.multi_perform(client->multi, &count) && count)
		libcurl.multi_poll(client->multi, &cancel, 1, POLL_MS, NULL);
	done = libcurl.multi_info_read(client->multi, &count);
	code = done ? done->data.result : CURLE_OPERATION_TIMEDOUT;
	libcurl.multi_remove_handle(client->multi, client->easy);
	return code;
}

static long number_of(const struct client *client, CURLINFO what)
{
	long number = 0;

	libcurl.easy_getinfo(client->easy, what, &number);
	return number;
}

static void describe_response(const struct client *client, struct client_response *response)
{
	struct curl_header *header;
	curl_off_t seconds = 0;
	const char *type = NULL;

	response->status = number_of(client, CURLINFO_RESPONSE_CODE);
	libcurl.easy_getinfo(client->easy, CURLINFO_CONTENT_TYPE, &type);
	snprintf(response->type, sizeof(response->type), "%s", type ?: "");
	if (libcurl.easy_header(client->easy, "Retry-After", 0, CURLH_HEADER, -1, &header))
		return;
	/* libcurl also gives 0 for a value that it cannot read. */
	libcurl.easy_getinfo(client->easy, CURLINFO_RETRY_AFTER, &seconds);
	response->has_retry_after = seconds || !strcmp(header->value, "0");
	response->retry_after_ns = MIN(MAX(seconds, 0), UINT32_MAX) * NS_PER_S;
}

/* libcurl's own messages hold timings, so a fault that goes on would be logged at every try. */
static int explain(const struct client *client, CURLcode code, struct error *error)
{
	long tunnel = number_of(client, CURLINFO_HTTP_CONNECTCODE);
	long verdict = number_of(client, CURLINFO_SSL_VERIFYRESULT);
	int problem = number_of(client, CURLINFO_OS_ERRNO);
	char *detail;

	if (tunnel >= 300)
		return error_set(error, -ECONNREFUSED, "the proxy %s answered CONNECT with %ld",
				 client->proxy.authority, tunnel);
	if (code == CURLE_COULDNT_CONNECT && problem)
		return error_set(error, -problem, "cannot connect%s: %m",
				 client->proxy.host ? " to it or its proxy" : "");
	if (code == CURLE_OPERATION_TIMEDOUT)
		return error_set(error, -ETIMEDOUT, "no answer came in time%s",
				 strstr(client->detail, "esolv") ? " from a name server" : "");
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return error_set(
			error, -EKEYREJECTED, "the certificate of %s is not trusted: %s",
			client->url.host,
			X509_verify_cert_error_string(verdict > X509_V_ERR_UNSPECIFIED
							      ? verdict
							      : X509_V_ERR_HOSTNAME_MISMATCH));
	if (code == CURLE_GOT_NOTHING || code == CURLE_OK)
		return error_set(error, -ECONNRESET, "the connection was closed");
	if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY ||
	    code == CURLE_WRITE_ERROR)
		return error_set(error, -EBADMSG, "the answer is not HTTP");
	detail = text_printable(*client->detail ? client->detail : libcurl.easy_strerror(code));
	error_format(error, "%s", detail);
	free(detail);
	return -EIO;
}

int client_post(struct client *client, const struct client_request *request,
		struct client_response *response, struct error *error)
{
	struct curl_slist *headers = list_headers(client, request->headers);
	CURLcode code;

	*response = (struct client_response){ 0 };
	client->head_size = 0;
	client->head_complete = false;
	aim_at(client, request->query);
	set_option(client, HTTPHEADER, headers);
	set_option(client, POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
	set_option(client, POSTFIELDS, request->body ?: "");
	set_option(client, WRITEDATA, response);
	code = perform(client, request->cancel_fd);
	libcurl.slist_free_all(headers);

	/* The status stands even where the body is then cut short, or is too long. */
	describe_response(client, response);
	return client->head_complete && response->status >= 200 ? 0 : explain(client, code, error);
}
