#include "agent/overview.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"

#define COLUMNS_MAX 720
#define SERVICES_MAX 1024 /* the rest count only in the sum of all */
#define LANES_MAX 50
#define MARKS_MAX 500
#define VERSIONS_MAX 16 /* of one service, that are remembered */

/* How long a page may spend on windows that have no summary yet. */
#define SUMMARISING_NS (500 * NS_PER_MS)

/* Two versions that run side by side may each miss a window. Only a longer absence is a rollback.
 */
#define ABSENCE_NS (120 * NS_PER_S)

struct version {
	char *name;
	uint64_t last_seen_ns;
};

struct series {
	char *name;
	struct column {
		double cpu_ns;
		double peak; /* in CPUs */
		uint64_t peak_ns;
	} columns[COLUMNS_MAX];
	double peak;
	struct version versions[VERSIONS_MAX];
	const struct version *newest; /* the last to appear */
	uint64_t first_seen_ns;
};

struct overview {
	struct time_range range;
	uint64_t step_ns;
	size_t count; /* of columns */
	uint64_t recorded_ns[COLUMNS_MAX];
	struct series all;
	struct table services;
	json_t *marks;
	size_t marks_left_out, pending;
};

static json_t *milliseconds(uint64_t ns)
{
	return json_integer(ns / NS_PER_MS);
}

static json_t *text_value(const char *text)
{
	char *printable = text_printable(text);
	json_t *value = json_string(printable);

	free(printable);
	return value;
}

static uint64_t end_of(struct span window)
{
	return window.start_ns + window.duration_ns;
}

static size_t column_at(const struct overview *overview, uint64_t ns)
{
	uint64_t since_ns = overview->range.since_ns;

	return MIN((MAX(ns, since_ns) - since_ns) / overview->step_ns, overview->count - 1);
}

/* The part of a window that lies in a column. */
static struct span part_in(const struct overview *overview, struct span window, size_t column)
{
	uint64_t start_ns = overview->range.since_ns + column * overview->step_ns;
	struct time_range range = { start_ns, start_ns + overview->step_ns };

	return (struct span){ MAX(start_ns, window.start_ns),
			      time_range_overlap(&range, window.start_ns, end_of(window)) };
}

static void add_cpu(const struct overview *overview, struct series *series, struct span window,
		    uint64_t cpu_ms)
{
	double cpus = (double)cpu_ms * NS_PER_MS / window.duration_ns;
	/* In a window that was cut very short, one sample would pass for a spike. */
	double peak = (double)cpu_ms * NS_PER_MS / MAX(window.duration_ns, 100 * NS_PER_MS);
	size_t last = column_at(overview, end_of(window) - 1);

	for (size_t at = column_at(overview, window.start_ns); at <= last; at++) {
		struct span part = part_in(overview, window, at);
		struct column *column = &series->columns[at];

		column->cpu_ns += cpus * part.duration_ns;
		if (peak > column->peak) {
			column->peak = peak;
			column->peak_ns = part.start_ns + part.duration_ns / 2;
		}
	}
	series->peak = MAX(series->peak, peak);
}

/* Past the limit the oldest go, since the newest are the likeliest to be looked for. */
static void add_mark(struct overview *overview, const char *kind, const struct series *series,
		     const char *text, struct span when)
{
	json_array_append_new(overview->marks,
			      json_pack("{ss so so so so}", "kind", kind, "service",
					text_value(series->name), "text", text_value(text),
					"time_ms", milliseconds(when.start_ns), "end_ms",
					milliseconds(end_of(when) + NS_PER_MS - 1)));
	if (json_array_size(overview->marks) > MARKS_MAX) {
		json_array_remove(overview->marks, 0);
		overview->marks_left_out++;
	}
}

static void add_version(struct overview *overview, struct series *series, const char *name,
			struct span window)
{
	struct version *version = NULL, *stalest = series->versions;
	bool deployed;

	for (struct version *known = stalest; known < series->versions + VERSIONS_MAX; known++) {
		if (known->name && !strcmp(known->name, name))
			version = known;
		if (known->last_seen_ns < stalest->last_seen_ns)
			stalest = known;
	}
	deployed = !version || (version != series->newest &&
				version->last_seen_ns + ABSENCE_NS < window.start_ns);
	if (!version) {
		version = stalest;
		free(version->name);
		version->name = xstrdup(name);
	}
	/* What a service runs when it is first seen is no change. */
	if (deployed && series->newest && series->first_seen_ns != window.start_ns)
		add_mark(overview, "version", series, name, window);
	if (!series->newest)
		series->first_seen_ns = window.start_ns;
	if (deployed)
		series->newest = version;
	version->last_seen_ns = end_of(window);
}

static void add_death(struct overview *overview, const struct series *series, const char *field)
{
	char *cause;
	uint64_t time_ns = strtoull(field, &cause, 10);

	if (time_range_overlaps(&overview->range, time_ns, time_ns))
		add_mark(overview, "death", series, cause + (*cause == ' '),
			 (struct span){ time_ns, 0 });
}

static bool series_matches(const void *item, const void *name)
{
	return !strcmp(((const struct series *)item)->name, name);
}

/* NULL once there are too many. */
static struct series *series_of(struct overview *overview, const char *name)
{
	uint64_t hash = hash_text(name, 0);
	struct series *series = table_find(&overview->services, hash, series_matches, name);

	if (!series && overview->services.count < SERVICES_MAX) {
		series = xcalloc(1, sizeof(*series));
		series->name = xstrdup(name);
		table_insert(&overview->services, hash, series);
	}
	return series;
}

static void series_free(void *item)
{
	struct series *series = item;

	for (size_t i = 0; i < VERSIONS_MAX; i++)
		free(series->versions[i].name);
	free(series->name);
	free(series);
}

static void add_window(struct overview *overview, struct span window, char *fields)
{
	size_t last = column_at(overview, end_of(window) - 1);
	struct series *series = NULL;
	uint64_t all_ms = 0, cpu_ms;

	for (char *field; (field = strsep(&fields, "\t"));) {
		if (*field == SUMMARY_UNREADABLE)
			return;
		if (*field == SUMMARY_SERVICE) {
			series = series_of(overview, field + 1);
		} else if (*field == SUMMARY_CPU) {
			cpu_ms = strtoull(field + 1, NULL, 10);
			all_ms += cpu_ms;
			if (series)
				add_cpu(overview, series, window, cpu_ms);
		} else if (*field == SUMMARY_VERSION && series) {
			add_version(overview, series, field + 1, window);
		} else if (*field == SUMMARY_DEATH && series) {
			add_death(overview, series, field + 1);
		}
	}
	add_cpu(overview, &overview->all, window, all_ms);
	for (size_t at = column_at(overview, window.start_ns); at <= last; at++)
		overview->recorded_ns[at] += part_in(overview, window, at).duration_ns;
}

static void add_windows(struct overview *overview, const char *directory, const span_list *windows)
{
	struct summary_reader *reader = summary_reader_new(directory);
	uint64_t summarising_ns = 0;

	vec_for_each(windows, window) {
		char *fields, *made = NULL;

		if (!time_range_overlap(&overview->range, window->start_ns, end_of(*window)))
			continue;
		fields = summary_find(reader, *window);
		if (!fields && summarising_ns < SUMMARISING_NS) {
			uint64_t start_ns = clock_now();

			fields = made = summary_of_file(directory, *window);
			summarising_ns += clock_now() - start_ns;
		} else if (!fields) {
			overview->pending++;
		}
		if (fields)
			add_window(overview, *window, fields);
		free(made);
	}
	summary_reader_free(reader);
}

static json_t *millicores(double cpus)
{
	return json_integer(llround(MIN(1000 * cpus, 1e9)));
}

static json_t *series_value(const struct overview *overview, const struct series *series)
{
	json_t *means = json_array(), *peaks = json_array(), *times = json_array();

	for (size_t at = 0; at < overview->count; at++) {
		const struct column *column = &series->columns[at];
		uint64_t start_ns = overview->range.since_ns + at * overview->step_ns;
		uint64_t peak_ns = column->peak_ns ?: start_ns + overview->step_ns / 2;

		json_array_append_new(
			means, millicores(column->cpu_ns / (overview->recorded_ns[at] ?: 1)));
		json_array_append_new(peaks, millicores(column->peak));
		json_array_append_new(times, milliseconds(peak_ns - start_ns));
	}
	return json_pack("{so so so so}", "name", text_value(series->name ?: ""), "mean", means,
			 "peak", peaks, "peak_at", times);
}

static int highest_first(const void *left, const void *right)
{
	const struct series *a = *(struct series *const *)left, *b = *(struct series *const *)right;

	return ((a->peak < b->peak) - (a->peak > b->peak)) ?: strcmp(a->name, b->name);
}

static json_t *overview_value(const struct overview *overview)
{
	json_t *recorded = json_array(), *lanes = json_array();
	VEC(struct series *) services = { 0 };
	struct series *series;

	for (size_t at = 0; at < overview->count; at++)
		json_array_append_new(recorded, json_integer(overview->recorded_ns[at] > 0));
	table_for_each(&overview->services, series)
		vec_push(&services, series);
	vec_sort(&services, highest_first);
	for (size_t i = 0; i < MIN(services.count, LANES_MAX); i++)
		json_array_append_new(lanes, series_value(overview, services.items[i]));
	vec_release(&services);
	return json_pack(
		"{so so so so so so sI sI sI}", "start_ms", milliseconds(overview->range.since_ns),
		"step_ms", milliseconds(overview->step_ns), "recorded", recorded, "all",
		series_value(overview, &overview->all), "services", lanes, "marks", overview->marks,
		"services_left_out",
		(json_int_t)(overview->services.count - json_array_size(lanes)), "marks_left_out",
		(json_int_t)overview->marks_left_out, "pending", (json_int_t)overview->pending);
}

json_t *overview_build(const char *directory, const span_list *windows, struct time_range range)
{
	struct overview *overview = xcalloc(1, sizeof(*overview));
	uint64_t length_ns;
	json_t *value;

	range.since_ns -= range.since_ns % NS_PER_MS;
	length_ns = range.until_ns - range.since_ns;
	overview->range = range;
	overview->step_ns = (length_ns / COLUMNS_MAX / NS_PER_MS + 1) * NS_PER_MS;
	overview->count = (length_ns + overview->step_ns - 1) / overview->step_ns;
	overview->marks = json_array();
	add_windows(overview, directory, windows);
	value = overview_value(overview);
	table_release(&overview->services, series_free);
	free(overview);
	return value;
}
