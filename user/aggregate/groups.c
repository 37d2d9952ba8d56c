#include "aggregate/groups.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "aggregate/links.h"
#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"

/* The inputs' rates may differ, and whether waits count is known only at the end. */
struct amount {
	uint64_t count, ns;
};

struct cell {
	char *value;
	uint64_t start_ns;
	struct amount running, waiting;
	uint64_t recorded_ns; /* in the cell of a stretch that has no value */
};

struct groups {
	struct grouping result;
	const struct filter *filter;
	struct table cells;
	struct labels keys; /* every key that was seen, for the error about one that was not */
	bool undated, too_many;
};

struct groups *groups_new(const char *label, uint64_t every_ns, const struct filter *filter)
{
	struct groups *groups = xmalloc(sizeof(*groups));

	*groups = (struct groups){ .result.label = label,
				   .result.every_ns = every_ns,
				   .filter = filter };
	return groups;
}

static void cell_free(void *item)
{
	struct cell *cell = item;

	free(cell->value);
	free(cell);
}

void groups_free(struct groups *groups)
{
	if (!groups)
		return;
	table_release(&groups->cells, cell_free);
	labels_release(&groups->keys);
	vec_release(&groups->result.rows);
	free(groups);
}

static bool cell_matches(const void *item, const void *key)
{
	const struct cell *one = item, *other = key;

	return one->start_ns == other->start_ns && text_same(one->value, other->value);
}

/* NULL once there are too many. */
static struct cell *cell_at(struct groups *groups, const char *value, uint64_t start_ns)
{
	struct cell key = { .value = (char *)value, .start_ns = start_ns };
	uint64_t hash = hash_text(value ?: "", start_ns);
	struct cell *cell = table_find(&groups->cells, hash, cell_matches, &key);

	groups->too_many |= !cell && groups->cells.count >= GROUPS_MAX;
	if (cell || groups->too_many)
		return cell;
	cell = xmalloc(sizeof(*cell));
	*cell = (struct cell){ .value = value ? xstrdup(value) : NULL, .start_ns = start_ns };
	table_insert(&groups->cells, hash, cell);
	return cell;
}

/* Stretches are counted from a local midnight, so that a day is a day of the calendar. */
static uint64_t stretch_of(const struct groups *groups, uint64_t wall_ns)
{
	uint64_t every_ns = groups->result.every_ns;
	time_t seconds = wall_ns / NS_PER_S;
	struct tm tm;

	if (!every_ns)
		return 0;
	localtime_r(&seconds, &tm);
	return wall_ns - MIN(wall_ns, (wall_ns + tm.tm_gmtoff * NS_PER_S) % every_ns);
}

static void add_count(struct groups *groups, const struct profile *profile,
		      const struct profile_entry *entry, uint64_t wall_ns, uint64_t count)
{
	const char *key = groups->result.label;
	const struct label *label =
		key ? labels_find(profile_labels(profile, entry->labels), key) : NULL;
	char number[24];
	struct amount *amount;
	struct cell *cell;

	if (label && !label->text)
		snprintf(number, sizeof(number), "%" PRId64, label->number);
	cell = cell_at(groups, label ? label->text ?: number : NULL, stretch_of(groups, wall_ns));
	if (!cell)
		return;
	amount = profile_entry_waits(profile, entry) ? &cell->waiting : &cell->running;
	amount->count += count;
	amount->ns += count * profile_about(profile)->measure.period_ns;
}

/* `profile` has been through the filter, and its clock is the wall clock. */
static void add_samples(struct groups *groups, const struct profile *profile)
{
	const struct profile_info *info = profile_about(profile);
	uint64_t *timed = xcalloc(profile_entry_count(profile), sizeof(*timed));

	for (size_t i = 0; i < profile_tick_count(profile); i++) {
		const struct profile_tick *tick = profile_tick(profile, i);

		add_count(groups, profile, profile_entry(profile, tick->entry), tick->time_ns,
			  tick->count);
		timed[tick->entry] += tick->count;
	}
	for (size_t i = 0; i < profile_entry_count(profile); i++) {
		const struct profile_entry *entry = profile_entry(profile, i);

		if (entry->count == timed[i])
			continue;
		add_count(groups, profile, entry, info->start_wall_ns, entry->count - timed[i]);
		groups->result.coarse |=
			stretch_of(groups, info->start_wall_ns) !=
			stretch_of(groups, info->start_wall_ns + info->duration_ns - 1);
	}
	free(timed);
}

static void add_recorded_time(struct groups *groups, uint64_t start_ns, uint64_t end_ns)
{
	while (start_ns < end_ns && !groups->too_many) {
		uint64_t stretch = stretch_of(groups, start_ns);
		uint64_t next =
			groups->result.every_ns ? stretch + groups->result.every_ns : end_ns;
		struct cell *cell = cell_at(groups, NULL, stretch);

		next = MIN(next, end_ns);
		if (cell)
			cell->recorded_ns += next - start_ns;
		start_ns = next;
	}
}

static void add_input(struct groups *groups, const struct profile *profile)
{
	struct profile_sum part = { .filter = groups->filter,
				    .options.timeline = groups->result.every_ns > 0 };
	const struct profile_info *info;

	groups->undated |= groups->result.every_ns && !profile_about(profile)->start_wall_ns;
	for (size_t i = 0; groups->result.label && i < profile_labels_count(profile); i++)
		vec_for_each(&profile_labels(profile, i)->list, label)
			if (!labels_find(&groups->keys, label->key))
				labels_set_number(&groups->keys, label->key, 0);
	if (profile_link_count(profile)) {
		labels_set_number(&groups->keys, LABEL_TRACE_ID, 0);
		labels_set_number(&groups->keys, LABEL_SPAN_ID, 0);
	}
	if (!groups->undated && !sum_add(&part, profile, "", &(struct error){ 0 })) {
		info = profile_about(part.profile);
		add_samples(groups, part.profile);
		add_recorded_time(groups, info->start_wall_ns,
				  info->start_wall_ns + info->duration_ns);
	}
	sum_release(&part);
}

void groups_add(void *context, const struct profile *profile)
{
	struct groups *groups = context;
	const char *key = groups->result.label;
	struct profile *labelled = key && label_is_link(key) ? profile_label_links(profile) : NULL;

	add_input(groups, labelled ?: profile);
	profile_free(labelled);
}

static int groups_check(const struct groups *groups, struct error *error)
{
	const char *label = groups->result.label;

	if (groups->undated)
		return error_set(error, -EINVAL,
				 "an input does not say when it was recorded\n"
				 "--every needs a pprof file or an agent's directory.");
	if (groups->too_many)
		return error_set(error, -E2BIG,
				 "that makes more than %d rows\n"
				 "Give a longer --every, or a shorter range.",
				 GROUPS_MAX);
	if (!label || labels_find(&groups->keys, label))
		return 0;
	error_format(error, "no sample has the label '%s'\n%s", label,
		     groups->keys.list.count ? "The labels are:"
					     : "Folded text has no labels: save with -f pprof.");
	vec_for_each(&groups->keys.list, key)
		error_format(error, "%s %s", error->text, key->key);
	return -EINVAL;
}

static int group_compare(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? -1 : 1;
	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	return strverscmp(a->value ?: "", b->value ?: "");
}

static uint64_t total_of(const struct cell *cell, const struct profile_sum *sum)
{
	uint64_t period_ns = profile_about(sum->profile)->measure.period_ns;
	struct amount waiting = sum->switched_ns ? (struct amount){ 0 } : cell->waiting;

	if (!period_ns)
		return cell->running.count + waiting.count;
	return (cell->running.ns + waiting.ns + period_ns / 2) / period_ns;
}

const struct grouping *groups_finish(struct groups *groups, const struct profile_sum *sum,
				     struct error *error)
{
	struct grouping *result = &groups->result;
	const struct cell *cell;

	if (groups_check(groups, error))
		return NULL;
	table_for_each(&groups->cells, cell) {
		struct cell key = { .start_ns = cell->start_ns };
		const struct cell *stretch =
			table_find(&groups->cells, hash_text("", key.start_ns), cell_matches, &key);
		struct group group = { cell->value, cell->start_ns, total_of(cell, sum),
				       stretch ? stretch->recorded_ns : 0 };

		/* A stretch in which nothing ran is news. A value that did not run in it is not. */
		if (group.total || !result->label)
			vec_push(&result->rows, group);
	}
	vec_sort(&result->rows, group_compare);
	return result;
}
