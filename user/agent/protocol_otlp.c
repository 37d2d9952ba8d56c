/* OTLP over HTTP: a request for each window, or several for a large one. */
#include <string.h>

#include "agent/protocol.h"
#include "aggregate/copier.h"
#include "base/gzip.h"
#include "format/otlp.h"

/* Pyroscope never takes more than 2 MB at once, and may be behind any Collector. */
#define REQUEST_BYTES_MAX (3 << 19)

/* A request that is not compressed starts at the second. */
static const char *const headers[] = { "Content-Encoding: gzip",
				       "Content-Type: application/x-protobuf", OTLP_VERSION_HEADER,
				       NULL };

static struct profile *copy_part(const struct profile *window, const struct split_part *part)
{
	struct profile *copy = profile_new(NULL);
	struct copier *copier = copier_new(window, copy, NULL, NULL);

	profile_info_copy(profile_info(copy), profile_about(window));
	for (const struct split_item *item = part->items; item < part->items + part->count; item++)
		split_item_copy(window, item, copier);
	copier_free(copier);
	return copy;
}

static struct payload pack(const struct split *split, size_t part, struct packing packing)
{
	struct profile *copy =
		split->parts.count > 1 ? copy_part(split->window, &split->parts.items[part]) : NULL;
	struct protobuf request = { 0 };
	struct payload payload = { .headers = headers };

	otlp_encode(copy ?: split->window,
		    &(struct otlp_options){ part, packing.fixed_version, packing.fixed_request },
		    &request);
	profile_free(copy);
	if (!packing.compress)
		return (struct payload){ NULL, headers + 1, request.bytes.items,
					 request.bytes.count };
	payload.body = gzip_compress(request.bytes.items, request.bytes.count, &payload.size);
	protobuf_release(&request);
	return payload;
}

/* OTLP allows a retry after four statuses alone. Pyroscope says that it is down with a fifth. */
static enum verdict judge_error(const struct client_response *response)
{
	int status = response->status;

	if (status == 429 ||
	    (status == 500 && strstr(response->body, "failed to make a GRPC request")))
		return VERDICT_AMBIGUOUS;
	return status >= 502 && status <= 504 ? VERDICT_OUTAGE : VERDICT_REJECTED;
}

const struct protocol protocol_otlp = { "otlp", { false, REQUEST_BYTES_MAX }, pack, judge_error };
