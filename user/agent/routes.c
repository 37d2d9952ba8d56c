#include "agent/routes.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

#include "agent/metrics.h"
#include "agent/page.h"
#include "agent/scrape.h"
#include "net/host.h"
#include "net/message.h"

#define CHALLENGES                                                                                 \
	"WWW-Authenticate: Bearer realm=\"pybpf\"\r\nWWW-Authenticate: Basic realm=\"pybpf\"\r\n"

static void serve_health(struct agent *agent, struct exchange *exchange)
{
	exchange_say(exchange, agent->ending ? 503 : 200, agent->ending ? "stopping" : "ok");
}

static const struct route {
	const char *path;
	void (*serve)(struct agent *agent, struct exchange *exchange);
	enum {
		PUBLIC, /* a kubelet's probe has no token */
		FIGURES,
		STACKS,
	} shows;
} routes[] = {
	{ "/", page_serve, STACKS },
	{ "/debug/pprof/profile", scrape_serve, STACKS },
	{ "/metrics", metrics_serve, FIGURES },
	{ "/healthz", serve_health, PUBLIC },
};

static bool is_token(const char *given, const char *token)
{
	return strlen(given) == strlen(token) && !CRYPTO_memcmp(given, token, strlen(token));
}

/* A browser cannot be made to send a bearer token, but it can send one as a password. */
static bool is_authorized(const struct exchange *exchange, const char *token)
{
	const char *header = exchange_header(exchange, "Authorization"), *given, *password;
	char decoded[HTTP_HEAD_MAX] = "";

	if (!header || !(given = strchr(header, ' ')))
		return false;
	given += strspn(given, " ");
	if (!strncasecmp(header, "Bearer ", 7))
		return is_token(given, token);
	return !strncasecmp(header, "Basic ", 6) &&
	       EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)given, strlen(given)) > 0 &&
	       (password = strchr(decoded, ':')) && is_token(password + 1, token);
}

/* Any web site can point a name of its own at 127.0.0.1, and then read what that name serves. */
static bool is_addressed_directly(const struct exchange *exchange)
{
	const char *header = exchange_header(exchange, "Host");
	char host[64];

	if (!header || *header == '[')
		return true;
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(header, ":"), header);
	return host_is_address(host) || host_is_loopback(host);
}

static void challenge(struct exchange *exchange)
{
	char *body = xstrdup("Send the token, as a bearer token or as the password of any user.\n");

	exchange_reply(exchange, &(struct reply){ 401, NULL, CHALLENGES, body, strlen(body) });
}

void routes_handle(void *context, struct exchange *exchange)
{
	struct agent *agent = context;
	const struct config *config = agent->config;
	const struct route *route = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (!strcmp(exchange_path(exchange), routes[i].path))
			route = &routes[i];
	if (!route)
		exchange_say(exchange, 404,
			     "There are /, /debug/pprof/profile, /metrics and /healthz.");
	else if (route->shows != PUBLIC && config->token && !is_authorized(exchange, config->token))
		challenge(exchange);
	else if (route->shows == STACKS && !config->token &&
		 !config_number(config, SETTING_NO_AUTH) && !is_addressed_directly(exchange))
		exchange_say(exchange, 403,
			     "Ask for localhost or an address. Any other name needs the agent to "
			     "have --token-file or --no-auth.");
	else
		route->serve(agent, exchange);
}
