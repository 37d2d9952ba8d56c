#include "net/url.h"

#include <string.h>

#include "base/text.h"
#include "net/host.h"
#include "net/libcurl.h"

/* NULL where the URL lacks that part. */
static char *part_of(CURLU *parsed, CURLUPart part, unsigned int flags)
{
	char *text, *copy;

	if (libcurl.url_get(parsed, part, &text, flags))
		return NULL;
	copy = xstrdup(text);
	libcurl.free(text);
	return copy;
}

static void url_fill(struct url *url, CURLU *parsed)
{
	char *host = part_of(parsed, CURLUPART_HOST, 0);
	char *user = part_of(parsed, CURLUPART_USER, 0);
	char *password = part_of(parsed, CURLUPART_PASSWORD, 0);

	url->host = *host == '[' ? xstrndup(host + 1, strlen(host) - 2) : xstrdup(host);
	url->port = part_of(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT);
	url->authority = xasprintf("%s:%s", host, url->port);
	url->path = part_of(parsed, CURLUPART_PATH, 0);
	url->query = part_of(parsed, CURLUPART_QUERY, 0);
	url->credentials = user ? xasprintf("%s:%s@", user, password ?: "") : xstrdup("");
	free(password);
	free(user);
	free(host);
}

int url_parse(const char *text, struct url *url, struct error *error)
{
	int result = libcurl_load(error);
	CURLU *parsed;

	*url = (struct url){ .tls = !strncasecmp(text, "https://", strlen("https://")) };
	if (result)
		return result;
	parsed = libcurl.url();
	if ((url->tls || !strncasecmp(text, "http://", strlen("http://"))) &&
	    !libcurl.url_set(parsed, CURLUPART_URL, text, 0))
		url_fill(url, parsed);
	libcurl.url_cleanup(parsed);
	if (url->port && strcmp(url->port, "0"))
		return 0;
	return error_set(error, -EINVAL,
			 "this is not an http or https URL\n"
			 "Give one such as http://localhost:4318.");
}

int url_parse_proxy(const char *text, struct url *url, struct error *error)
{
	char *whole = xasprintf("%s%s", strstr(text, "://") ? "" : "http://", text);
	int result = url_parse(whole, url, error);

	free(whole);
	if (result == -EINVAL || url->tls)
		return error_set(error, -EINVAL,
				 "the proxy is not an http URL\n"
				 "Give one such as http://proxy:3128, which carries https too.");
	return result;
}

void url_release(struct url *url)
{
	free(url->host);
	free(url->port);
	free(url->authority);
	free(url->path);
	free(url->query);
	free(url->credentials);
	*url = (struct url){ 0 };
}

static const char *either_variable(const char *lower, const char *upper)
{
	const char *value = getenv(lower);

	if (!value || !*value)
		value = getenv(upper);
	return value && *value ? value : NULL;
}

/* libcurl would pass over HTTP_PROXY, and would send to loopback through a proxy. */
const char *url_proxy_from_environment(const struct url *url)
{
	if (host_is_loopback(url->host))
		return NULL;
	return url->tls ? either_variable("https_proxy", "HTTPS_PROXY")
			: either_variable("http_proxy", "HTTP_PROXY");
}

/* Go's programs take *.DOMAIN, HOST:PORT and a * among others, so fleets have such lists. */
char *url_no_proxy_from_environment(const struct url *url)
{
	char *given = xstrdup(either_variable("no_proxy", "NO_PROXY") ?: ""), *rest = given;
	char *port = xasprintf(":%s", url->port), *list = xstrdup(""), *entry;

	while ((entry = strsep(&rest, ", "))) {
		char *before = list;

		if (text_ends_with(entry, port) && !host_is_address(entry))
			entry[strlen(entry) - strlen(port)] = '\0';
		list = xasprintf("%s,%s", before,
				 strcmp(entry, "*") ? entry + strspn(entry, "*") : url->host);
		free(before);
	}
	free(port);
	free(given);
	return list;
}
