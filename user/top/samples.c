#include "top/samples.h"

#include "aggregate/copier.h"

struct shown {
	const struct top_samples *samples;
	uint64_t since_ns;
};

static bool is_shown(const struct history_sample *sample, const void *context)
{
	const struct shown *shown = context;

	return sample->end_ns >= shown->since_ns &&
	       mode_includes(shown->samples->mode, sample->mode, sample->stack->wait) &&
	       !(sample->idle && shown->samples->no_idle) &&
	       (sample->holds_gil || !shown->samples->gil_only);
}

static void on_evicted(void *context, const struct history_sample *sample, uint64_t position)
{
	struct top_samples *samples = context;

	if (position < samples->position || !is_shown(sample, &(struct shown){ samples, 0 }))
		return;
	history_sample_add_to(sample, samples->older);
	if (profile_size(samples->older) > TOP_OLDER_BYTES_MAX) {
		top_samples_reset(samples, sample->end_ns);
		samples->position = position + 1;
	}
}

void top_samples_init(struct top_samples *samples, enum mode mode, bool gil_only, uint64_t now_ns)
{
	*samples = (struct top_samples){ .mode = mode, .gil_only = gil_only };
	samples->history = history_new(&(struct history_options){
		.span_ns = TOP_SPAN_MAX_NS, .evicted = on_evicted, .context = samples });
	top_samples_reset(samples, now_ns);
}

void top_samples_release(struct top_samples *samples)
{
	history_free(samples->history);
	profile_free(samples->older);
}

void top_samples_reset(struct top_samples *samples, uint64_t now_ns)
{
	profile_free(samples->older);
	samples->older = profile_new(NULL);
	samples->position = history_position(samples->history);
	samples->start_ns = now_ns;
}

/* `test` may be NULL. */
static struct profile *copy(const struct profile *from, labels_test_fn *test, const void *context)
{
	struct profile *to = profile_new(&(struct profile_options){ .timeline = true });
	struct copier *copier = copier_new(from, to, NULL, NULL);

	for (size_t id = 0; id < profile_entry_count(from); id++) {
		const struct profile_entry *entry = profile_entry(from, id);

		if (!test || test(profile_labels(from, entry->labels), context))
			copier_add_entry(copier, id, entry->count);
	}
	for (size_t at = 0; at < profile_tick_count(from); at++)
		copier_add_tick(copier, *profile_tick(from, at));
	copier_free(copier);
	return to;
}

struct profile *top_samples_recent(const struct top_samples *samples, uint64_t span_ns,
				   uint64_t now_ns)
{
	struct shown shown = { samples, 0 };
	struct profile *recent;
	uint64_t start_ns;

	if (span_ns) {
		shown.since_ns = MAX(history_complete_since(samples->history),
				     now_ns - MIN(span_ns, now_ns));
		recent = profile_new(&(struct profile_options){ .timeline = true });
	} else {
		recent = copy(samples->older, NULL, NULL);
	}
	history_fill(samples->history, samples->position, is_shown, &shown, recent);
	start_ns = MAX(samples->start_ns, shown.since_ns);
	profile_info(recent)->start_ns = start_ns;
	profile_info(recent)->duration_ns = now_ns - MIN(start_ns, now_ns);
	return recent;
}

struct profile *profile_select(const struct profile *profile, labels_test_fn *test,
			       const void *context)
{
	struct profile *selection = copy(profile, test, context);

	profile_info_copy(profile_info(selection), profile_about(profile));
	return selection;
}
