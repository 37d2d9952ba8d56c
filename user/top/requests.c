/* The view by request: each name's share of the samples, and the line that has most of them. */
#include "base/text.h"
#include "top/view.h"

struct request_sum {
	const char *name;
	uint64_t total, waiting;
	const struct line_sum *hottest;
};

struct line_sum {
	const struct frame *frame;
	uint64_t count;
};

const char *request_of(const struct labels *labels)
{
	const struct label *label = labels_find(labels, LABEL_REQUEST);

	return label && label->text ? label->text : NO_REQUEST;
}

static bool is_named(const void *request, const void *name)
{
	return text_same(((const struct request_sum *)request)->name, name);
}

static struct request_sum *request_sum_of(struct table *requests, const char *name)
{
	struct request_sum *request = table_find(requests, hash_text(name, 0), is_named, name);

	if (!request) {
		request = xmemdup(&(struct request_sum){ .name = name }, sizeof(*request));
		table_insert(requests, hash_text(name, 0), request);
	}
	return request;
}

/* The innermost frame of the application; or else of any Python code, or NULL. */
static const struct frame *frame_charged(const struct profile *profile,
					 const struct profile_entry *entry, const uint8_t *owners)
{
	const struct frame *library = NULL;

	for (uint32_t at = 0; at < entry->depth; at++) {
		if (owners[entry->frames[at]] == OWNER_APPLICATION)
			return profile_frame(profile, entry->frames[at]);
		if (owners[entry->frames[at]] == OWNER_LIBRARY && !library)
			library = profile_frame(profile, entry->frames[at]);
	}
	return library;
}

static void line_count(struct table *lines, struct request_sum *request, const struct frame *frame,
		       uint64_t count)
{
	uint64_t hash = hash_text(frame->name,
				  hash_text(frame->file, hash_text(request->name, frame->line)));
	struct line_sum *line = table_find(lines, hash, NULL, NULL);

	if (!line) {
		line = xmemdup(&(struct line_sum){ .frame = frame }, sizeof(*line));
		table_insert(lines, hash, line);
	}
	line->count += count;
	if (!request->hottest || line->count > request->hottest->count)
		request->hottest = line;
}

static struct row row_of(const struct profile *profile, const struct request_sum *request)
{
	const struct line_sum *line = request->hottest ?: &(struct line_sum){ 0 };

	return (struct row){
		.id = hash_text(request->name, 0),
		.request = request->name,
		.frame = line->frame,
		.line = line->frame ? line->frame->line : 0,
		.own = line->count,
		.total = request->total,
		.waiting = request->waiting,
		.total_percent = 100.0 * request->total / profile_total(profile),
		.period_ns = profile_about(profile)->measure.period_ns,
	};
}

static void requests_build(const struct view_input *input, struct pane *pane)
{
	const struct profile *profile = input->profile;
	uint8_t *owners = profile_owners(profile, input->ownership);
	struct table requests = { 0 }, lines = { 0 };
	struct request_sum *request;

	for (size_t at = 0; at < profile_entry_count(profile); at++) {
		const struct profile_entry *entry = profile_entry(profile, at);
		const struct frame *frame = frame_charged(profile, entry, owners);

		if (!entry->count)
			continue;
		request = request_sum_of(&requests,
					 request_of(profile_labels(profile, entry->labels)));
		request->total += entry->count;
		request->waiting += profile_entry_waits(profile, entry) ? entry->count : 0;
		if (frame)
			line_count(&lines, request, frame, entry->count);
	}
	table_for_each(&requests, request)
		if (pane_admits(pane, request->name))
			vec_push(&pane->rows, row_of(profile, request));
	pane_sort(pane, 0);
	table_release(&lines, free);
	table_release(&requests, free);
	free(owners);
}

const struct view view_requests = { "Requests", "total", requests_build, request_columns };
