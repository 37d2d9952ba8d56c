/*
 * A TCP or TLS connection for a thread that may wait: until a deadline, or until it is
 * called off.
 */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "net/url.h"

/* Start with an `fd` of -1. */
struct connection {
	int fd;
	SSL *tls;
	uint64_t deadline_ns; /* every call fails with -ETIMEDOUT after this */
	int cancel_fd;	      /* and with -ECANCELED once this is readable */
};

/* Any may be NULL. Without `authorities`, the system's are trusted. */
struct tls_files {
	const char *authorities, *certificate, *key;
};

/* A context that verifies servers, for SSL_CTX_free(); or NULL. */
SSL_CTX *tls_context_new(const struct tls_files *files, struct error *error);

/* Tries each address of the host in turn. */
int connection_open(struct connection *connection, const struct url *to, struct error *error);

/* Starts TLS, and checks that the other end is `host`. */
int connection_secure(struct connection *connection, SSL_CTX *context, const char *host,
		      struct error *error);

int connection_write(struct connection *connection, const void *bytes, size_t size,
		     struct error *error);

/* Returns at least one byte; the end of the stream is -ECONNRESET. */
ssize_t connection_read(struct connection *connection, void *bytes, size_t size,
			struct error *error);

/* Whether it is open, and the other end has neither closed it nor spoken out of turn. */
bool connection_is_idle(const struct connection *connection);

void connection_close(struct connection *connection);
