#include "net/url.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/text.h"

static char *basic_authorization(const char *credentials)
{
	size_t size = strlen(credentials);
	char *value = xmalloc(sizeof("Basic ") + 4 * (size / 3 + 1));

	EVP_EncodeBlock((uint8_t *)stpcpy(value, "Basic "), (const uint8_t *)credentials, size);
	return value;
}

static void url_fill(struct url *url, const struct evhttp_uri *uri)
{
	const char *host = evhttp_uri_get_host(uri), *query = evhttp_uri_get_query(uri);
	const char *user = evhttp_uri_get_userinfo(uri);
	int port = evhttp_uri_get_port(uri);

	*url = (struct url){ .tls = !strcasecmp(evhttp_uri_get_scheme(uri), "https") };
	url->host = *host == '[' ? xstrndup(host + 1, strlen(host) - 2) : xstrdup(host);
	url->port = port > 0 ? port : url->tls ? 443 : 80;
	url->authority = xasprintf("%s:%d", host, url->port);
	url->path = xstrdup(evhttp_uri_get_path(uri));
	url->query = query ? xstrdup(query) : NULL;
	if (user) {
		char *credentials = evhttp_uridecode(user, false, NULL);

		url->authorization = basic_authorization(credentials ? credentials : "");
		free(credentials);
	}
}

int url_parse(const char *text, struct url *url, struct error *error)
{
	struct evhttp_uri *uri = evhttp_uri_parse(text);
	const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
	const char *host = uri ? evhttp_uri_get_host(uri) : NULL;
	bool valid = scheme && (!strcasecmp(scheme, "http") || !strcasecmp(scheme, "https")) &&
		     host && *host && evhttp_uri_get_port(uri);

	if (valid)
		url_fill(url, uri);
	if (uri)
		evhttp_uri_free(uri);
	return valid ? 0
		     : error_set(error, -EINVAL,
				 "this is not an http or https URL\n"
				 "Give one such as http://localhost:4318.");
}

int url_parse_proxy(const char *text, struct url *url, struct error *error)
{
	char *whole = xasprintf("%s%s", strstr(text, "://") ? "" : "http://", text);
	int result = url_parse(whole, url, error);

	free(whole);
	if (result || url->tls)
		return error_set(error, -EINVAL,
				 "the proxy is not an http URL\n"
				 "Give one such as http://proxy:3128, which carries https too.");
	return 0;
}

void url_release(struct url *url)
{
	free(url->host);
	free(url->authority);
	free(url->path);
	free(url->query);
	free(url->authorization);
	*url = (struct url){ 0 };
}

/* Returns its length in bits, or 0 for a name. */
static unsigned int address_bits(const char *text, uint8_t bytes[static 16])
{
	return inet_pton(AF_INET, text, bytes) ? 32 : inet_pton(AF_INET6, text, bytes) ? 128 : 0;
}

bool host_is_address(const char *host)
{
	return address_bits(host, (uint8_t[16]){ 0 });
}

static bool block_covers(char *block, const char *host)
{
	uint8_t wanted[16], address[16];
	unsigned int bits = address_bits(strsep(&block, "/"), wanted);
	uint64_t prefix = bits;

	if (!bits || address_bits(host, address) != bits ||
	    (block && !text_to_number(block, 0, bits, &prefix)))
		return false;
	for (unsigned int bit = 0; bit < prefix; bit++)
		if ((wanted[bit / 8] ^ address[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

bool host_is_loopback(const char *host)
{
	return !strcasecmp(host, "localhost") || block_covers((char[]){ "127.0.0.0/8" }, host) ||
	       block_covers((char[]){ "::1" }, host);
}

static bool domain_covers(const char *domain, const char *host)
{
	size_t length = strlen(host), tail;

	domain += strspn(domain, "*.");
	tail = strlen(domain);
	return tail && length >= tail && !strcasecmp(host + length - tail, domain) &&
	       (length == tail || host[length - tail - 1] == '.');
}

bool url_is_listed(const struct url *url, const char *list)
{
	char *copy = xstrdup(list), *rest = copy, *entry;
	bool listed = false;

	while (!listed && (entry = strsep(&rest, ", ")))
		listed = !strcmp(entry, "*") || domain_covers(entry, url->authority) ||
			 (host_is_address(url->host) ? block_covers(entry, url->host)
						     : domain_covers(entry, url->host));
	free(copy);
	return listed;
}

static const char *either_variable(const char *lower, const char *upper)
{
	const char *value = getenv(lower);

	if (!value || !*value)
		value = getenv(upper);
	return value && *value ? value : NULL;
}

const char *url_proxy_from_environment(const struct url *url)
{
	const char *exceptions = either_variable("no_proxy", "NO_PROXY");

	if (host_is_loopback(url->host) || (exceptions && url_is_listed(url, exceptions)))
		return NULL;
	return url->tls ? either_variable("https_proxy", "HTTPS_PROXY")
			: either_variable("http_proxy", "HTTP_PROXY");
}
