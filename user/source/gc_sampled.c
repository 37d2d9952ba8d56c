#include "source/gc_sampled.h"

#include "model/stack.h"

/* That are going on at once. Past these, the one that was seen longest ago counts as ended. */
#define ONGOING_MAX 1024
#define ONGOING_PER_PROCESS 16

/*
 * The holder of the GIL need not be the collector, whose finalizers may let go of it. But a long
 * collection begins in C, so its thread stays at one instruction for this many ticks.
 */
#define STILL_TICKS 4

struct ongoing {
	struct pause pause; /* it owns the stack, which it has once the thread is known */
	struct labels labels;
	struct gc_reading before;
	uint32_t interpreter;
	uint64_t first_ns, last_ns;

	/* Where the first thread that seemed to collect was. */
	uint32_t instruction, depth, ticks;
	bool moved;
};

struct collections {
	struct collections_options options;
	VEC(struct ongoing) ongoing;
};

bool gc_readings_of(const struct raw_sample *raw, struct gc_reading *now, struct gc_reading *before)
{
	bool found = false;

	*now = *before = (struct gc_reading){ 0 };
	for (const __u64 *word = raw->words; word < raw->words + raw->length; word++) {
		unsigned int place = GC_TOTAL_PLACE(*word), member = GC_TOTAL_MEMBER(*word);
		struct gc_reading *reading = place < GENERATIONS ? now : before;

		if (WORD_TAG(*word) != WORD_GC_TOTAL || member >= GC_TOTAL_MEMBERS)
			continue;
		((__u64 *)&reading->generations[place % GENERATIONS])[member] =
			*word & GC_TOTAL_MAX;
		found = true;
	}
	return found;
}

struct collection collection_between(const struct gc_reading *before,
				     const struct gc_reading *after, bool has_sizes)
{
	struct collection found = { -1, -1, -1, -1, -1, -1, .margin_ns = 0 };

	for (int generation = GENERATIONS - 1; generation >= 0; generation--) {
		const struct gc_totals *from = &before->generations[generation];
		const struct gc_totals *to = &after->generations[generation];

		if (to->collections <= from->collections)
			continue;
		found.generation = generation;
		if (to->collections > from->collections + 1)
			break;
		found.collected = to->collected - from->collected;
		found.uncollectable = to->uncollectable - from->uncollectable;
		if (has_sizes) {
			found.candidates = to->candidates - from->candidates;
			found.heap_size = to->heap_size;
		}
		break;
	}
	return found;
}

struct collections *collections_new(const struct collections_options *options)
{
	struct collections *collections = xcalloc(1, sizeof(*collections));

	collections->options = *options;
	return collections;
}

static void ongoing_remove(struct collections *collections, struct ongoing *ongoing)
{
	stack_release(&ongoing->pause.stack);
	labels_release(&ongoing->labels);
	*ongoing = collections->ongoing.items[--collections->ongoing.count];
}

void collections_free(struct collections *collections)
{
	if (!collections)
		return;
	while (collections->ongoing.count)
		ongoing_remove(collections, collections->ongoing.items);
	vec_release(&collections->ongoing);
	free(collections);
}

/* Each end lies somewhere in the period beyond the outermost sample. `after` may be NULL. */
static void ongoing_close(struct collections *collections, struct ongoing *ongoing,
			  const struct gc_sighting *after)
{
	const struct collections_options *options = &collections->options;
	uint64_t end_ns = ongoing->last_ns + options->period_ns / 2;
	struct pause *pause = &ongoing->pause;

	if (after)
		end_ns = MIN(end_ns, (ongoing->last_ns + after->sample->time_ns) / 2);
	pause->time_ns = ongoing->first_ns - options->period_ns / 2;
	pause->duration_ns = end_ns - pause->time_ns;
	pause->labels = &ongoing->labels;
	pause->collection =
		collection_between(&ongoing->before, after ? &after->reading : &ongoing->before,
				   after && after->has_sizes);
	pause->collection.interpreter = ongoing->interpreter;
	pause->collection.margin_ns = options->period_ns;
	if (pause->duration_ns >= options->threshold_ns && pause->stack.depth)
		options->report(options->context, pause);
	else if (pause->duration_ns >= options->threshold_ns && ongoing->moved)
		options->miss(options->context, pause->process);
	ongoing_remove(collections, ongoing);
}

static struct ongoing *ongoing_find(const struct collections *collections,
				    const struct gc_sighting *sighting)
{
	vec_for_each(&collections->ongoing, ongoing)
		if (ongoing->pause.process == sighting->sample->process &&
		    ongoing->interpreter == sighting->interpreter)
			return ongoing;
	return NULL;
}

/* Among those of one process, or with NULL among all. */
static void make_room(struct collections *collections, const struct process *process, size_t limit)
{
	struct ongoing *stalest = NULL;
	size_t count = 0;

	vec_for_each(&collections->ongoing, ongoing) {
		if (process && ongoing->pause.process != process)
			continue;
		if (!count++ || ongoing->last_ns < stalest->last_ns)
			stalest = ongoing;
	}
	if (count == limit)
		ongoing_close(collections, stalest, NULL);
}

static struct ongoing *ongoing_open(struct collections *collections,
				    const struct gc_sighting *sighting)
{
	const struct sample *sample = sighting->sample;

	make_room(collections, sample->process, ONGOING_PER_PROCESS);
	make_room(collections, NULL, ONGOING_MAX);
	vec_push(&collections->ongoing, (struct ongoing){
						.pause = { EVENT_GC, .process = sample->process },
						.before = sighting->reading,
						.interpreter = sighting->interpreter,
						.first_ns = sample->time_ns,
					});
	return &collections->ongoing.items[collections->ongoing.count - 1];
}

static bool is_later_collection(const struct ongoing *ongoing, const struct gc_sighting *sighting)
{
	return collection_between(&ongoing->before, &sighting->reading, false).generation >= 0;
}

/* Whether the thread that seems to collect is now known to. */
static bool ongoing_test(struct ongoing *ongoing, const struct gc_sighting *sighting)
{
	const struct sample *sample = sighting->sample;

	if (!ongoing->pause.tid) {
		ongoing->pause.tid = sample->tid;
		ongoing->instruction = sighting->instruction;
		ongoing->depth = sample->stack.depth;
	}
	ongoing->moved |= sample->tid != ongoing->pause.tid ||
			  sighting->instruction != ongoing->instruction ||
			  sample->stack.depth != ongoing->depth;
	ongoing->ticks += sample->count && sighting->since_ns == sample->time_ns;
	return !ongoing->moved && ongoing->ticks >= STILL_TICKS;
}

/* Without [gc] and whatever runs under it. */
static struct stack trigger_of(const struct stack *stack)
{
	size_t at = stack->depth;

	while (at && stack->frames[at - 1] != &frame_collector)
		at--;
	return (struct stack){ stack->frames + at, stack->depth - at };
}

static void ongoing_extend(struct ongoing *ongoing, const struct gc_sighting *sighting)
{
	const struct sample *sample = sighting->sample;
	struct stack trigger = trigger_of(&sample->stack);

	ongoing->last_ns = MAX(ongoing->last_ns, sample->time_ns);
	if (!sample->collecting || ongoing->pause.stack.depth)
		return;
	ongoing->first_ns = MIN(ongoing->first_ns, sighting->since_ns);
	if (sighting->guessed && !ongoing_test(ongoing, sighting))
		return;
	ongoing->pause.tid = sample->tid;
	ongoing->pause.stack = stack_copy(&trigger);
	labels_set_all(&ongoing->labels, sample->labels);
}

void collections_note(struct collections *collections, const struct gc_sighting *sighting)
{
	struct ongoing *ongoing = ongoing_find(collections, sighting);

	if (ongoing && (!sighting->running || is_later_collection(ongoing, sighting))) {
		/* Samples come from several CPUs, and so only roughly in order. */
		if (sighting->sample->time_ns < ongoing->last_ns)
			return;
		ongoing_close(collections, ongoing, sighting);
		ongoing = NULL;
	}
	if (sighting->running)
		ongoing_extend(ongoing ?: ongoing_open(collections, sighting), sighting);
}

void collections_finish(struct collections *collections, const struct process *process)
{
	for (size_t at = collections->ongoing.count; at; at--) {
		struct ongoing *ongoing = &collections->ongoing.items[at - 1];

		ongoing->pause.unfinished = !process;
		if (!process || ongoing->pause.process == process)
			ongoing_close(collections, ongoing, NULL);
	}
}
