/* http and https URLs, and which proxy the environment names for one. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

/* It owns its strings. */
struct url {
	bool tls;
	char *host; /* an IPv6 address has no brackets here */
	int port;
	char *authority;     /* host:port */
	char *path;	     /* may be empty */
	char *query;	     /* may be NULL */
	char *authorization; /* "Basic ...", where the URL has a user; or NULL */
};

/* The error does not repeat the URL, which may hold a password. */
int url_parse(const char *text, struct url *url, struct error *error);

/* The same for a proxy, which must be http and may leave that out. */
int url_parse_proxy(const char *text, struct url *url, struct error *error);
void url_release(struct url *url);

/* By http_proxy, https_proxy and no_proxy, in either case. NULL for none, as for loopback. */
const char *url_proxy_from_environment(const struct url *url);

/* Whether an entry of a no_proxy list covers it: *, a domain, an address or a CIDR block. */
bool url_is_listed(const struct url *url, const char *list);

/* "localhost", or an address in 127.0.0.0/8 or ::1. */
bool host_is_loopback(const char *host);
bool host_is_address(const char *host);
