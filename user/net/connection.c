#include "net/connection.h"

#include <event2/dns.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

struct lookup {
	bool answered;
	int code;
	struct evutil_addrinfo *addresses;
	int interruption; /* a negative errno */
};

static const char *tls_reason(void)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
						    : ERR_reason_error_string(code);

	ERR_clear_error();
	return reason ? reason : "the connection was closed";
}

SSL_CTX *tls_context_new(const struct tls_files *files, struct error *error)
{
	const char *key = files->key ? files->key : files->certificate, *culprit = NULL;
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());

	if (!context) {
		error_format(error, "cannot set up TLS: %s", tls_reason());
		return NULL;
	}
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or it would ask on the terminal */
	if (!files->authorities)
		SSL_CTX_set_default_verify_paths(context);
	if (files->authorities && !SSL_CTX_load_verify_file(context, files->authorities))
		culprit = files->authorities;
	else if (files->certificate &&
		 !SSL_CTX_use_certificate_chain_file(context, files->certificate))
		culprit = files->certificate;
	else if (key && (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
			 !SSL_CTX_check_private_key(context)))
		culprit = key;
	if (!culprit)
		return context;
	error_format(error,
		     "cannot use %s: %s\n"
		     "Give PEM files. A key must match its certificate, and have no passphrase.",
		     culprit, tls_reason());
	SSL_CTX_free(context);
	return NULL;
}

static uint64_t time_left(uint64_t deadline_ns)
{
	return deadline_ns - MIN(deadline_ns, clock_now());
}

static int await(const struct connection *connection, short events, uint64_t deadline_ns)
{
	struct pollfd fds[] = { { connection->fd, events, 0 },
				{ connection->cancel_fd, POLLIN, 0 } };
	int ready;

	do {
		uint64_t left = time_left(deadline_ns);

		ready = left ? poll(fds, 2, MIN(left / NS_PER_MS + 1, INT32_MAX)) : 0;
	} while (ready < 0 && errno == EINTR);
	return ready < 0 ? -errno : !ready ? -ETIMEDOUT : fds[1].revents ? -ECANCELED : 0;
}

static void lookup_answered(int code, struct evutil_addrinfo *addresses, void *context)
{
	struct lookup *lookup = context;

	*lookup = (struct lookup){ true, code, addresses, lookup->interruption };
}

static void lookup_interrupted(int fd, short what, void *context)
{
	struct lookup *lookup = context;

	lookup->interruption = what & EV_READ ? -ECANCELED : -ETIMEDOUT;
}

/* getaddrinfo() can be neither called off nor linked statically. */
static void lookup_run(struct lookup *lookup, const struct connection *connection,
		       const struct url *url, struct event_base *loop, struct evdns_base *dns)
{
	struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP };
	struct timeval timeout = duration_to_timeval(time_left(connection->deadline_ns));
	struct evdns_getaddrinfo_request *request;
	char port[8];

	snprintf(port, sizeof(port), "%d", url->port);
	if (!host_is_address(url->host))
		evdns_base_resolv_conf_parse(dns, DNS_OPTIONS_ALL, "/etc/resolv.conf");
	event_base_once(loop, connection->cancel_fd,
			connection->cancel_fd < 0 ? EV_TIMEOUT : EV_READ, lookup_interrupted,
			lookup, &timeout);
	request = evdns_getaddrinfo(dns, url->host, port, &hints, lookup_answered, lookup);
	while (!lookup->answered && !lookup->interruption)
		event_base_loop(loop, EVLOOP_ONCE);
	if (!lookup->answered) {
		evdns_getaddrinfo_cancel(request);
		event_base_loop(loop, EVLOOP_NONBLOCK);
	}
}

static struct evutil_addrinfo *resolve(const struct connection *connection, const struct url *url,
				       struct error *error)
{
	struct event_base *loop = event_base_new();
	struct evdns_base *dns = loop ? evdns_base_new(loop, 0) : NULL;
	struct lookup lookup = { .code = EVUTIL_EAI_MEMORY };

	if (dns) {
		lookup_run(&lookup, connection, url, loop, dns);
		evdns_base_free(dns, false);
	}
	if (loop)
		event_base_free(loop);
	if (!lookup.addresses)
		error_format(error, "cannot find %s: %s", url->host,
			     lookup.interruption ? strerror(-lookup.interruption)
						 : evutil_gai_strerror(lookup.code));
	return lookup.addresses;
}

static int connect_to(struct connection *connection, const struct evutil_addrinfo *address)
{
	/* An address that swallows packets must leave time for the next. */
	uint64_t patience = time_left(connection->deadline_ns) / (address->ai_next ? 2 : 1);
	int result, problem = 0;

	connection->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (connection->fd < 0)
		return -errno;
	setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (connect(connection->fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
		return -errno;
	result = await(connection, POLLOUT, clock_now() + patience);
	getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){ sizeof(problem) });
	return result ? result : -problem;
}

int connection_open(struct connection *connection, const struct url *to, struct error *error)
{
	struct evutil_addrinfo *addresses = resolve(connection, to, error);
	int result = -EHOSTUNREACH;

	if (!addresses)
		return result;
	for (struct evutil_addrinfo *at = addresses; at && result; at = at->ai_next) {
		connection_close(connection);
		result = connect_to(connection, at);
	}
	evutil_freeaddrinfo(addresses);
	return result ? error_set(error, result, "cannot connect to %s: %m", to->authority) : 0;
}

/* After a call that moved nothing: waits until it is worth repeating, or says why it is not. */
static int await_retry(struct connection *connection, int returned, short events,
		       struct error *error)
{
	int result;

	if (connection->tls) {
		int wanted = SSL_get_error(connection->tls, returned);

		if (wanted != SSL_ERROR_WANT_READ && wanted != SSL_ERROR_WANT_WRITE)
			return error_set(error, -ECONNRESET, "TLS failed: %s", tls_reason());
		events = wanted == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
	} else if (!returned) {
		return error_set(error, -ECONNRESET, "the connection was closed");
	} else if (errno != EAGAIN && errno != EINTR) {
		return error_set(error, -errno, "the connection broke: %m");
	}
	result = await(connection, events, connection->deadline_ns);
	return result ? error_set(error, result, "no answer came in time") : 0;
}

int connection_secure(struct connection *connection, SSL_CTX *context, const char *host,
		      struct error *error)
{
	SSL *tls = connection->tls = SSL_new(context);
	int result = 0, returned;
	long verdict;

	if (!tls || !SSL_set_fd(tls, connection->fd) ||
	    !(host_is_address(host)
		      ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host)
		      : SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host)))
		return error_set(error, -EINVAL, "cannot start TLS: %s", tls_reason());
	while (!result && (returned = SSL_connect(tls)) <= 0)
		result = await_retry(connection, returned, 0, error);
	verdict = SSL_get_verify_result(tls);
	if (verdict != X509_V_OK)
		return error_set(error, -EKEYREJECTED, "the certificate of %s is not trusted: %s",
				 host, X509_verify_cert_error_string(verdict));
	return result;
}

int connection_write(struct connection *connection, const void *bytes, size_t size,
		     struct error *error)
{
	int result = 0;

	for (size_t at = 0; at < size && !result;) {
		const char *from = (const char *)bytes + at;
		int some = MIN(size - at, 1 << 20);

		some = connection->tls ? SSL_write(connection->tls, from, some)
				       : send(connection->fd, from, some, MSG_NOSIGNAL);
		if (some > 0)
			at += some;
		else
			result = await_retry(connection, some, POLLOUT, error);
	}
	return result;
}

ssize_t connection_read(struct connection *connection, void *bytes, size_t size,
			struct error *error)
{
	int result = 0;

	while (!result) {
		int some = connection->tls ? SSL_read(connection->tls, bytes, size)
					   : recv(connection->fd, bytes, size, 0);

		result = some > 0 ? some : await_retry(connection, some, POLLIN, error);
	}
	return result;
}

bool connection_is_idle(const struct connection *connection)
{
	return connection->fd >= 0 && !poll(&(struct pollfd){ connection->fd, POLLIN, 0 }, 1, 0);
}

void connection_close(struct connection *connection)
{
	SSL_free(connection->tls);
	if (connection->fd >= 0)
		close(connection->fd);
	connection->tls = NULL;
	connection->fd = -1;
}
