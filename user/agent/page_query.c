#include "agent/page_query.h"

#include <string.h>

#include "agent/overview.h"
#include "agent/store_read.h"
#include "aggregate/coverage.h"
#include "base/clock.h"
#include "base/text.h"
#include "format/format.h"

#define DEFAULT_SINCE "15m"
#define STACKS_MAX 200000

/* A longer range is shown with no timeline, and so is a much smaller page. */
#define TIMELINE_MAX_NS (3600 * NS_PER_S)

/* Each range's `until` follows its `since`. */
enum field {
	FIELD_SINCE,
	FIELD_UNTIL,
	FIELD_BEFORE_SINCE,
	FIELD_BEFORE_UNTIL,
	FIELD_AXIS_SINCE,
	FIELD_AXIS_UNTIL,
	FIELD_SERVICE,
	FIELD_ZONE,
	FIELDS,
};

static const char *const field_names[FIELDS] = {
	"since",	  "until",	    "before-since", "before-until",
	"overview-since", "overview-until", "service",	    "zone",
};

/* One range of the store, added up. */
struct side {
	struct filter filter; /* its `until` is 0 if the range was not asked for */
	struct profile_sum sum;
	struct coverage coverage;
};

struct page_query {
	char *directory;
	char *fields[FIELDS];
	uint64_t now_ns;
	const atomic_bool *cancelled;

	span_list windows;
	struct time_range store, axis;
	struct side shown, before;
	struct error error, warning;
};

static uint64_t whole_milliseconds(uint64_t ns)
{
	return ns - ns % NS_PER_MS;
}

/* The page puts its ranges into its address, in milliseconds and with no open end. */
static int parse_range(struct page_query *query, enum field since, struct time_range *result)
{
	char *const *texts = &query->fields[since];
	struct time_range range;

	if (since != FIELD_SINCE && !*texts[0] && !*texts[1])
		return 0;
	if (time_range_parse_in(query->fields[FIELD_ZONE], texts[0], texts[1], query->now_ns,
				&range, &query->error))
		return -EINVAL;
	if (!moment_looks_like_timestamp(texts[0], &query->warning))
		moment_looks_like_timestamp(texts[1], &query->warning);
	result->since_ns = whole_milliseconds(range.since_ns);
	result->until_ns = MAX(whole_milliseconds(range.until_ns ?: query->now_ns),
			       result->since_ns + NS_PER_MS);
	return 0;
}

struct page_query *page_query_new(const struct exchange *exchange, const char *directory)
{
	struct page_query *query = xcalloc(1, sizeof(*query));

	query->directory = xstrdup(directory);
	query->now_ns = clock_wall();
	for (size_t i = 0; i < FIELDS; i++) {
		const char *text = exchange_parameter(exchange, field_names[i]);

		if (!text && i == FIELD_SINCE && !*(exchange_parameter(exchange, "until") ?: ""))
			text = DEFAULT_SINCE;
		query->fields[i] = text_printable(text ?: "");
	}
	if (!parse_range(query, FIELD_AXIS_SINCE, &query->axis) &&
	    !parse_range(query, FIELD_BEFORE_SINCE, &query->before.filter.range))
		parse_range(query, FIELD_SINCE, &query->shown.filter.range);
	return query;
}

static uint64_t length_of(const struct side *side)
{
	return side->filter.range.until_ns - side->filter.range.since_ns;
}

bool page_query_is_brief(const struct page_query *query)
{
	return length_of(&query->shown) + length_of(&query->before) <= TIMELINE_MAX_NS + NS_PER_S;
}

void page_query_free(struct page_query *query)
{
	filter_release(&query->shown.filter);
	filter_release(&query->before.filter);
	vec_release(&query->windows);
	for (size_t i = 0; i < FIELDS; i++)
		free(query->fields[i]);
	free(query->directory);
	free(query);
}

/* Were a range to end after the store does, its address would show more samples later. */
static void end_with_store(const struct page_query *query, struct time_range *range)
{
	uint64_t stored_ns = whole_milliseconds(query->store.until_ns);

	if (range->since_ns < stored_ns)
		range->until_ns = MIN(range->until_ns, stored_ns);
}

static int read_side(struct page_query *query, struct side *side, bool timeline)
{
	const char *service = query->fields[FIELD_SERVICE];

	if (*service)
		filter_add_label(&side->filter, LABEL_SERVICE, service);
	side->coverage.filter = &side->filter;
	side->sum = (struct profile_sum){
		.filter = &side->filter,
		.options = { timeline, STACKS_MAX },
		.observe = coverage_add,
		.observer = &side->coverage,
	};
	return store_read_unless(query->cancelled, query->directory, &side->sum, &query->error);
}

static bool has_samples(const struct side *side)
{
	return side->sum.profile && profile_total(side->sum.profile) && side->coverage.ns;
}

/* Whether the two ranges can be compared. If not, the warning says why. */
static bool prepare_comparison(struct page_query *query)
{
	struct side *before = &query->before, *after = &query->shown;

	if (!has_samples(before) || !has_samples(after)) {
		error_format(&query->warning,
			     "The %s range has no samples, so there is nothing to compare.",
			     has_samples(before) ? "later" : "earlier");
		return false;
	}
	if (!measures_alike(&profile_about(before->sum.profile)->measure,
			    &profile_about(after->sum.profile)->measure)) {
		error_format(&query->warning, "Only one of the ranges holds off-CPU time, so they "
					      "cannot be compared. This is the later one.");
		return false;
	}
	profile_info(before->sum.profile)->duration_ns = before->coverage.ns;
	profile_info(after->sum.profile)->duration_ns = after->coverage.ns;
	return true;
}

/* Returns the HTTP status. */
static int read_store(struct page_query *query)
{
	struct time_range *range = &query->shown.filter.range,
			  *before = &query->before.filter.range;
	const span_list *windows = &query->windows;

	if (summary_list_windows(query->directory, &query->windows, &query->error))
		return 500;
	vec_for_each(windows, window) {
		query->store.since_ns = windows->items[0].start_ns;
		query->store.until_ns =
			MAX(query->store.until_ns, window->start_ns + window->duration_ns);
	}
	if (*query->error.text)
		return 400;
	end_with_store(query, range);
	end_with_store(query, before);
	end_with_store(query, &query->axis);
	if (read_side(query, &query->shown, page_query_is_brief(query) && !before->until_ns) ||
	    (before->until_ns && read_side(query, &query->before, false)))
		return 500;
	return 200;
}

static json_t *range_value(struct time_range range)
{
	if (!range.until_ns)
		return json_null();
	return json_pack("[II]", (json_int_t)(range.since_ns / NS_PER_MS),
			 (json_int_t)(range.until_ns / NS_PER_MS));
}

static json_t *message_value(const struct error *message)
{
	char *lines = xstrdup(message->text), *rest = lines;
	json_t *value = json_array();

	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		char *printable = text_printable(line);

		json_array_append_new(value, json_string(printable));
		free(printable);
	}
	free(lines);
	return value;
}

/* The Query that web/payload.js describes. */
static json_t *query_value(const struct page_query *query)
{
	struct time_range axis = query->axis.until_ns ? query->axis : query->store;
	json_t *typed = json_object(), *services = json_array(), *overview = NULL;

	for (size_t i = 0; i < FIELDS; i++)
		json_object_set_new(typed, field_names[i], json_string(query->fields[i]));
	vec_for_each(&query->shown.sum.services, service)
		json_array_append_new(services, json_string(*service));
	axis.since_ns = axis.since_ns ?: query->store.since_ns;
	if (query->windows.count && axis.since_ns < axis.until_ns)
		overview = overview_build(query->directory, &query->windows, axis);
	return json_pack("{so so so so so so sI so so?}", "typed", typed, "message",
			 message_value(*query->error.text ? &query->error : &query->warning),
			 "range", range_value(query->shown.filter.range), "before",
			 range_value(query->before.filter.range), "axis", range_value(query->axis),
			 "store", range_value(query->store), "windows",
			 (json_int_t)query->shown.sum.windows, "services", services, "overview",
			 overview);
}

static int write_page(const struct page_query *query, struct profile *profile,
		      struct format_options *options, FILE *out, struct error *error)
{
	struct profile *empty = profile_new(NULL);
	json_t *value = query_value(query);
	int result;

	options->query = value;
	result = format_write(&format_html, profile ?: empty, options, out, error);
	json_decref(value);
	profile_free(empty);
	return result;
}

static int answer(struct page_query *query, FILE *out)
{
	struct format_options options = { .basis = DIFF_RATES };
	int status = read_store(query);

	if (*query->cancelled)
		return status;
	if (status == 200 && query->before.filter.range.until_ns && prepare_comparison(query))
		options.before = query->before.sum.profile;
	if (status == 200 &&
	    !write_page(query, query->shown.sum.profile, &options, out, &query->error))
		return status;
	write_page(query, NULL, &(struct format_options){ 0 }, out, &query->error);
	return status == 200 ? 500 : status;
}

int page_query_answer(struct page_query *query, const atomic_bool *cancelled, FILE *out)
{
	int status;

	query->cancelled = cancelled;
	status = answer(query, out);
	/* The sums are large, and the sampler's thread should not be the one to free them. */
	sum_release(&query->shown.sum);
	sum_release(&query->before.sum);
	return status;
}
