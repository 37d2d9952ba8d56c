#include "agent/protocol.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "format/otlp.h"

#define QUOTED_MAX 400

static bool has_type(const struct client_response *response, const char *type)
{
	return !strncasecmp(response->type, type, strlen(type));
}

static char *explain_status(const struct client_response *response)
{
	char *said = NULL, *why;

	if (has_type(response, "application/x-protobuf"))
		said = otlp_status_message(response->body, response->size);
	else if (has_type(response, "text/plain") || has_type(response, "application/json"))
		said = text_printable_bytes(response->body, strcspn(response->body, "\r\n"));
	why = xasprintf("it answered %d%s%.*s", response->status, said && *said ? ": " : "",
			QUOTED_MAX, said ? said : "");
	free(said);
	return why;
}

static enum verdict judge_success(const struct client_response *response, char **why)
{
	char *said = NULL;
	uint64_t rejected = 0;

	/* A login page or a portal: no receiver has seen the window. */
	if (has_type(response, "text/html") && response->size) {
		*why = xstrdup("it answered with a web page");
		return VERDICT_OUTAGE;
	}
	if (has_type(response, "application/x-protobuf"))
		rejected = otlp_rejected(response->body, response->size, &said);
	if (rejected)
		*why = xasprintf("it left out %" PRIu64 " of its profiles: %.*s", rejected,
				 QUOTED_MAX, said ? said : "no reason given");
	free(said);
	return rejected ? VERDICT_PARTLY : VERDICT_ACCEPTED;
}

/* A redirect says nothing against the window. */
enum verdict response_judge(const struct protocol *protocol, const struct client_response *response,
			    char **why)
{
	*why = NULL;
	if (response->status < 300)
		return judge_success(response, why);
	*why = explain_status(response);
	return response->status < 400 ? VERDICT_OUTAGE : protocol->judge_error(response);
}
