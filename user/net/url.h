/* http and https URLs, and which proxy leads to one. libcurl parses them. */
#pragma once

#include "base/error.h"

/* It owns its strings. */
struct url {
	bool tls;
	char *host; /* an IPv6 address has no brackets here */
	char *port;
	char *authority;   /* host:port */
	char *path;	   /* begins with a slash */
	char *query;	   /* may be NULL */
	char *credentials; /* "user:password@", or "" */
};

/* The error does not repeat the URL, which may hold a password. */
int url_parse(const char *text, struct url *url, struct error *error);

/* The same for a proxy, which must be http and may leave that out. */
int url_parse_proxy(const char *text, struct url *url, struct error *error);
void url_release(struct url *url);

/* By http_proxy and https_proxy, in either case. NULL for none, as for loopback. */
const char *url_proxy_from_environment(const struct url *url);

/* The environment's no_proxy as libcurl needs it for this URL, for free(). */
char *url_no_proxy_from_environment(const struct url *url);
