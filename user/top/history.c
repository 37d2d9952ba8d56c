#include "top/history.h"

#include <string.h>

#include "aggregate/copier.h"

/* Roughly what a profile spends on each, beside its frame ids and its strings. */
#define ENTRY_BYTES 96
#define FRAME_BYTES 128
#define LABEL_BYTES 96

/* The entries that have a count in `counts`, which it frees, and their ticks from `timed_ns` on. */
static struct profile *excerpt(const struct profile *from, uint64_t *counts, uint64_t timed_ns)
{
	struct profile *to = profile_new(&(struct profile_options){ .timeline = true });
	struct copier *copier = copier_new(from, to, NULL, NULL);

	for (size_t id = 0; id < profile_entry_count(from); id++)
		copier_add_entry(copier, id, counts[id]);
	for (size_t at = 0; at < profile_tick_count(from); at++)
		if (profile_tick(from, at)->time_ns >= timed_ns)
			copier_add_tick(copier, *profile_tick(from, at));
	copier_free(copier);
	free(counts);
	return to;
}

static uint64_t *counts_of_all(const struct profile *profile)
{
	uint64_t *counts = xcalloc(profile_entry_count(profile), sizeof(*counts));

	for (size_t id = 0; id < profile_entry_count(profile); id++)
		counts[id] = profile_entry(profile, id)->count;
	return counts;
}

static uint64_t *counts_since(const struct profile *profile, uint64_t since_ns)
{
	uint64_t *counts = xcalloc(profile_entry_count(profile), sizeof(*counts));

	for (size_t at = 0; at < profile_tick_count(profile); at++) {
		const struct profile_tick *tick = profile_tick(profile, at);

		if (tick->time_ns >= since_ns)
			counts[tick->entry] += tick->count;
	}
	return counts;
}

static size_t length_of(const char *text)
{
	return text ? strlen(text) : 0;
}

/* Brings `bytes` up to date with what the profile has gained. */
static void history_weigh(struct history *history)
{
	const struct profile *profile = history->profile;

	while (history->entries < profile_entry_count(profile))
		history->bytes +=
			ENTRY_BYTES + 4 * profile_entry(profile, history->entries++)->depth;
	while (history->frames < profile_frame_count(profile)) {
		const struct frame *frame = profile_frame(profile, history->frames++);

		history->bytes += FRAME_BYTES + length_of(frame->name) + length_of(frame->file) +
				  length_of(frame->short_name) + length_of(frame->path);
	}
	while (history->labels < profile_labels_count(profile)) {
		const struct labels *labels = profile_labels(profile, history->labels++);

		vec_for_each(&labels->list, label)
			history->bytes += LABEL_BYTES + length_of(label->text);
	}
}

/* Whether it takes up no more than one part in `parts` of its room. */
static bool history_fits(const struct history *history, size_t parts)
{
	return history->bytes <= HISTORY_BYTES_MAX / parts &&
	       profile_tick_count(history->profile) < HISTORY_TICKS_MAX / parts;
}

static uint64_t timed_start(const struct history *history, uint64_t span_ns, uint64_t now_ns)
{
	return MAX(history->timed_ns, now_ns - MIN(span_ns, now_ns));
}

/* Leaves it half empty, so that the cost of this is spread over many samples. */
static void history_trim(struct history *history, uint64_t now_ns)
{
	bool forget = history->bytes > HISTORY_BYTES_MAX / 2;

	for (uint64_t span_ns = HISTORY_SPAN_NS; !history_fits(history, 2); span_ns /= 2) {
		struct profile *old = history->profile;
		uint64_t since_ns = timed_start(history, span_ns, now_ns);

		if (!span_ns) {
			history_reset(history, now_ns);
			return;
		}
		*history = (struct history){
			.profile = excerpt(
				old, forget ? counts_since(old, since_ns) : counts_of_all(old),
				since_ns),
			.start_ns = forget ? since_ns : history->start_ns,
			.timed_ns = since_ns,
		};
		profile_free(old);
		history_weigh(history);
	}
}

void history_reset(struct history *history, uint64_t now_ns)
{
	profile_free(history->profile);
	*history = (struct history){
		.profile = profile_new(&(struct profile_options){ .timeline = true }),
		.start_ns = now_ns,
		.timed_ns = now_ns,
	};
}

void history_release(struct history *history)
{
	profile_free(history->profile);
}

void history_add(struct history *history, const struct sample *sample)
{
	profile_add(history->profile, sample);
	history_weigh(history);
	if (!history_fits(history, 1))
		history_trim(history, sample->time_ns);
}

struct profile *history_recent(const struct history *history, uint64_t span_ns, uint64_t now_ns)
{
	const struct profile *all = history->profile;
	uint64_t since_ns = span_ns ? timed_start(history, span_ns, now_ns) : history->start_ns;
	struct profile *recent =
		excerpt(all, span_ns ? counts_since(all, since_ns) : counts_of_all(all), since_ns);

	profile_info(recent)->start_ns = since_ns;
	profile_info(recent)->duration_ns = now_ns - MIN(since_ns, now_ns);
	return recent;
}

struct profile *history_select(const struct profile *profile, labels_test_fn *test,
			       const void *context)
{
	uint64_t *counts = counts_of_all(profile);
	struct profile *selection;

	for (size_t id = 0; id < profile_entry_count(profile); id++)
		if (!test(profile_labels(profile, profile_entry(profile, id)->labels), context))
			counts[id] = 0;
	selection = excerpt(profile, counts, 0);
	profile_info(selection)->start_ns = profile_about(profile)->start_ns;
	profile_info(selection)->duration_ns = profile_about(profile)->duration_ns;
	return selection;
}
