#include "agent/protocol.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "agent/selection.h"
#include "base/clock.h"
#include "base/gzip.h"
#include "base/table.h"
#include "base/text.h"
#include "format/otlp.h"

#define QUOTED_MAX 200

/* A request that is not compressed starts at the second. */
static const char *const otlp_headers[] = { "Content-Encoding: gzip",
					    "Content-Type: application/x-protobuf",
					    OTLP_VERSION_HEADER, NULL };
static const char *const pyroscope_headers[] = { "Content-Type: application/octet-stream", NULL };

static bool pack_otlp(const struct profile *window, size_t number, bool compress,
		      struct payload *payload)
{
	struct protobuf request = { 0 };

	if (number)
		return false;
	otlp_encode(window, &request);
	*payload = (struct payload){ NULL, otlp_headers + 1, request.bytes.items,
				     request.bytes.count };
	if (compress) {
		payload->headers = otlp_headers;
		payload->body =
			gzip_compress(request.bytes.items, request.bytes.count, &payload->size);
		protobuf_release(&request);
	}
	return true;
}

const struct protocol protocol_otlp = { "otlp", pack_otlp };

/* Pyroscope takes one service and one kind of time to a request, in the order of first sight. */
static bool nth_excerpt(const struct profile *window, size_t number, struct selection *selection)
{
	struct table seen[STATE_WAITING + 1] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < profile_entry_count(window) && count <= number; i++) {
		const struct profile_entry *entry = profile_entry(window, i);

		*selection = (struct selection){
			labels_service(profile_labels(window, entry->labels)),
			.state = profile_entry_waits(window, entry) ? STATE_WAITING : STATE_RUNNING,
		};
		if (entry->count)
			table_intern(&seen[selection->state], selection->service,
				     strlen(selection->service));
		count = seen[STATE_RUNNING].count + seen[STATE_WAITING].count;
	}
	table_release(&seen[STATE_RUNNING], free);
	table_release(&seen[STATE_WAITING], free);
	return count > number;
}

static bool pack_pyroscope(const struct profile *window, size_t number, bool compress,
			   struct payload *payload)
{
	const struct profile_info *info = profile_about(window);
	struct selection selection;
	char *name;

	if (!nth_excerpt(window, number, &selection))
		return false;
	/* It allows no others in a name. The sample's own label keeps the true one. */
	name = xstrdup(selection.service);
	for (char *at = name; *at; at++)
		if (!isascii(*at) || (!isalnum(*at) && !strchr("-.", *at)))
			*at = '_';
	payload->query = xasprintf("name=%s&from=%llu&until=%llu&format=pprof&spyName=pybpf", name,
				   info->start_wall_ns / NS_PER_S,
				   (info->start_wall_ns + info->duration_ns) / NS_PER_S);
	payload->headers = pyroscope_headers;
	payload->body = profile_selection_pprof(window, &selection, &payload->size);
	free(name);
	return true;
}

const struct protocol protocol_pyroscope = { "pyroscope", pack_pyroscope };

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
		return VERDICT_LATER;
	}
	if (has_type(response, "application/x-protobuf"))
		rejected = otlp_rejected(response->body, response->size, &said);
	if (rejected)
		*why = xasprintf("it left out %" PRIu64 " of its profiles: %.*s", rejected,
				 QUOTED_MAX, said ? said : "no reason given");
	free(said);
	return rejected ? VERDICT_PARTLY : VERDICT_ACCEPTED;
}

/* OTLP allows a retry after these four errors alone. A redirect says nothing against the window. */
enum verdict response_judge(const struct client_response *response, char **why)
{
	int status = response->status;

	*why = NULL;
	if (status < 300)
		return judge_success(response, why);
	*why = explain_status(response);
	if (status < 400 || status == 429 || (status >= 502 && status <= 504))
		return VERDICT_LATER;
	return VERDICT_REJECTED;
}
