/* Pyroscope's /ingest: a pprof file for each service and kind of time, within its default limits.
 */
#include <ctype.h>
#include <string.h>

#include "agent/protocol.h"
#include "agent/selection.h"
#include "aggregate/copier.h"
#include "base/clock.h"
#include "base/table.h"

/* It never takes more than 2 MB at once, and every host of a tenant draws on that. */
#define REQUEST_BYTES_MAX (1 << 20)
#define DEPTH_MAX 1000
#define LABEL_VALUE_MAX 2048

/* Each set of labels is a series, and a tenant may have 5,000 over all of its hosts. */
#define NAMES_MAX 16
#define REQUEST_NAMES_MAX 128

static const char *const headers[] = { "Content-Type: application/octet-stream", NULL };

/* A program may make up any number of these. */
static const struct named_label {
	const char *key;
	size_t most;   /* for one service in one window */
	bool numbered; /* its names may differ by a serial number alone */
} named[] = {
	{ LABEL_THREAD, NAMES_MAX, true },
	{ "task", NAMES_MAX, true },
	{ LABEL_REQUEST, REQUEST_NAMES_MAX, false },
};

/* Where there are too many labels these go, in this order, and then the last of the fixed ones. */
static const char *const expendable[] = {
	LABEL_POD_UID,	       LABEL_EXECUTABLE, LABEL_RUNTIME,
	LABEL_RUNTIME_VERSION, LABEL_COMMAND,	 "task",
	LABEL_THREAD,	       LABEL_CONTAINER,	 LABEL_UNIT,
};
static const char *const essential[] = { LABEL_SERVICE, LABEL_VERSION, LABEL_HOST, LABEL_NAMESPACE,
					 LABEL_POD };

static int position_in(const char *const *keys, size_t count, const char *key)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(keys[i], key))
			return i;
	return -1;
}

#define position(keys, key) position_in(keys, ARRAY_SIZE(keys), key)

/* Puts N for each number or hexadecimal id, so that Thread-17 and Thread-18 are one series. */
static char *without_numbers(const char *name)
{
	char *plain = xstrdup(name), *to = plain;

	for (const char *at = name; *at;) {
		size_t word = at > name && isalpha((unsigned char)at[-1])
				      ? 0
				      : strspn(at, "0123456789abcdef");
		size_t id = strcspn(at, "0123456789") < word ? word : strspn(at, "0123456789");

		*to++ = id ? 'N' : *at;
		at += id ?: 1;
	}
	*to = '\0';
	return plain;
}

static const struct named_label *named_label_of(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(named); i++)
		if (!strcmp(named[i].key, key))
			return &named[i];
	return NULL;
}

/* For free(). */
static char *series_text(const struct named_label *kind, const char *text)
{
	return kind && kind->numbered ? without_numbers(text) : xstrdup(text);
}

static bool has_too_many(const struct profile *window, const char *service,
			 const struct named_label *kind)
{
	struct table names = { 0 };
	bool too_many;

	for (uint32_t id = 0; id < profile_labels_count(window) && names.count <= kind->most;
	     id++) {
		const struct labels *labels = profile_labels(window, id);
		const struct label *label = labels_find(labels, kind->key);
		char *name;

		if (!label || !label->text || strcmp(labels_service(labels), service))
			continue;
		name = series_text(kind, label->text);
		table_intern(&names, name, strlen(name));
		free(name);
	}
	too_many = names.count > kind->most;
	table_release(&names, free);
	return too_many;
}

/* Returns the number of the label that is needed least. */
static size_t least_needed(const struct labels *labels)
{
	size_t at = labels->list.count - 1;

	for (size_t i = 0; i < ARRAY_SIZE(expendable); i++)
		if (labels_find(labels, expendable[i]))
			return labels_find(labels, expendable[i]) - labels->list.items;
	while (position(essential, labels->list.items[at].key) >= 0)
		at--;
	return at;
}

static void drop_label(struct labels *labels, size_t at)
{
	struct label *label = &labels->list.items[at];

	free(label->key);
	free(label->text);
	memmove(label, label + 1, (--labels->list.count - at) * sizeof(*label));
}

/* `context` says of each of `named` whether it is left out. Pyroscope keeps no number, as a pid. */
static uint32_t relabel(const void *context, const struct labels *labels, struct profile *to)
{
	const bool *left_out = context;
	struct labels kept = { 0 };
	uint32_t id;

	vec_for_each(&labels->list, label) {
		const struct named_label *kind = named_label_of(label->key);
		char *text;

		if (!label->text || strlen(label->text) > LABEL_VALUE_MAX ||
		    (kind && left_out[kind - named]))
			continue;
		text = series_text(kind, label->text);
		labels_set_text(&kept, label->key, text);
		free(text);
	}
	while (kept.list.count > PYROSCOPE_LABELS_MAX)
		drop_label(&kept, least_needed(&kept));
	id = profile_put_labels(to, &kept);
	labels_release(&kept);
	return id;
}

/* Pyroscope would cut off the leaf, and charge its time to a caller. This cuts out the middle. */
static void add_shortened(const struct profile *window, const struct split_item *item,
			  const bool *left_out, struct profile *to)
{
	struct profile_entry entry = *profile_entry(window, item->id);
	uint32_t frames[DEPTH_MAX], id;

	for (uint32_t at = 0; at < DEPTH_MAX; at++) {
		uint32_t from = at < DEPTH_MAX / 2 ? at : entry.depth - DEPTH_MAX + at;

		frames[at] = profile_put_frame(
			to, at == DEPTH_MAX / 2 ? &frame_truncated
						: profile_frame(window, entry.frames[from]));
	}
	entry.frames = frames;
	entry.depth = DEPTH_MAX;
	entry.labels = relabel(left_out, profile_labels(window, entry.labels), to);
	entry.count = split_item_count(window, item);
	id = profile_put_entry(to, &entry);
	if (item->link)
		profile_put_link(to, &(struct profile_link){ profile_link(window, item->link)->span,
							     id, entry.count });
}

static struct profile *copy_part(const struct profile *window, const struct split_part *part,
				 const char *service)
{
	struct profile *copy = profile_new(NULL);
	bool left_out[ARRAY_SIZE(named)];
	struct copier *copier = copier_new(window, copy, relabel, left_out);

	for (size_t i = 0; i < ARRAY_SIZE(named); i++)
		left_out[i] = has_too_many(window, service, &named[i]);
	profile_info_copy(profile_info(copy), profile_about(window));
	for (const struct split_item *item = part->items; item < part->items + part->count;
	     item++) {
		if (profile_entry(window, item->id)->depth > DEPTH_MAX)
			add_shortened(window, item, left_out, copy);
		else
			split_item_copy(window, item, copier);
	}
	copier_free(copier);
	return copy;
}

/* It allows no other characters in a name. The sample's own label keeps the true one. */
static char *query_for(const char *service, const struct profile_info *info)
{
	char *name = xstrdup(service), *query;

	for (char *at = name; *at; at++)
		if (!isascii(*at) || (!isalnum(*at) && !strchr("-.", *at)))
			*at = '_';
	query = xasprintf("name=%s&from=%llu&until=%llu&format=pprof&spyName=pybpf", name,
			  info->start_wall_ns / NS_PER_S,
			  (info->start_wall_ns + info->duration_ns) / NS_PER_S);
	free(name);
	return query;
}

static struct payload pack(const struct split *split, size_t part, struct packing packing)
{
	const struct profile *window = split->window;
	const struct profile_entry *first =
		profile_entry(window, split->parts.items[part].items->id);
	const char *service = labels_service(profile_labels(window, first->labels));
	struct profile *copy = copy_part(window, &split->parts.items[part], service);
	struct measure *measure = &profile_info(copy)->measure;
	struct payload payload = { query_for(service, profile_about(window)), .headers = headers };

	*measure = mode_measure(profile_entry_waits(window, first) ? MODE_OFFCPU : MODE_CPU,
				measure->period_ns);
	payload.body = profile_pprof(copy, &payload.size);
	profile_free(copy);
	return payload;
}

/* It answers 422 both for a profile that it will never take and for an outage of its own. */
static bool is_validation_error(const char *text)
{
	static const char *const signs[] = {
		"invalid_argument", "parsing IngestInput", "outside of ingestion window",
		"exceeds the s", /* size, samples count, or sample labels limit */
		"series limit",	    "label name",	   "label value",
		"invalid labels",   "invalid utf8",	   "sample type",
	};

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (strcasestr(text, signs[i]))
			return true;
	return false;
}

static enum verdict judge_error(const struct client_response *response)
{
	int status = response->status;

	if (status == 422)
		return is_validation_error(response->body) ? VERDICT_REJECTED : VERDICT_AMBIGUOUS;
	if (status == 408 || status == 429 || status == 500)
		return VERDICT_AMBIGUOUS;
	return status > 501 ? VERDICT_OUTAGE : VERDICT_REJECTED;
}

const struct protocol protocol_pyroscope = {
	"pyroscope", { true, REQUEST_BYTES_MAX }, pack, judge_error
};
