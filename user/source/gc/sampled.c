#include "source/gc/sampled.h"

#include "model/stack.h"

/*
 * The most collections that may be in progress at once. Past these, the one that was seen longest
 * ago counts as ended.
 */
#define ONGOING_MAX 1024
#define ONGOING_PER_PROCESS 16

/*
 * The holder of the GIL need not be the collector, whose finalizers may let go of it. But a long
 * collection begins in C, so its thread stays at one instruction for this many ticks.
 */
#define UNMOVED_TICKS 4

struct ongoing {
	struct thread_event event; /* it owns the stack, which it has once the thread is known */
	struct labels labels;
	struct gc_reading before;
	uint32_t interpreter;
	uint64_t first_ns, last_ns;

	/* Where the first thread that seemed to collect was. */
	uint32_t instruction, depth, ticks;
	bool moved;
};

struct gc_sampled {
	struct gc_sampled_options options;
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

struct gc_sampled *gc_sampled_new(const struct gc_sampled_options *options)
{
	struct gc_sampled *sampled = xcalloc(1, sizeof(*sampled));

	sampled->options = *options;
	return sampled;
}

static void ongoing_remove(struct gc_sampled *sampled, struct ongoing *ongoing)
{
	stack_release(&ongoing->event.stack);
	labels_release(&ongoing->labels);
	*ongoing = sampled->ongoing.items[--sampled->ongoing.count];
}

void gc_sampled_free(struct gc_sampled *sampled)
{
	if (!sampled)
		return;
	while (sampled->ongoing.count)
		ongoing_remove(sampled, sampled->ongoing.items);
	vec_release(&sampled->ongoing);
	free(sampled);
}

/* Each end lies somewhere in the period beyond the outermost sample. `after` may be NULL. */
static void ongoing_close(struct gc_sampled *sampled, struct ongoing *ongoing,
			  const struct gc_observation *after)
{
	const struct gc_sampled_options *options = &sampled->options;
	uint64_t end_ns = ongoing->last_ns + options->period_ns / 2;
	struct thread_event *event = &ongoing->event;

	if (after)
		end_ns = MIN(end_ns, (ongoing->last_ns + after->sample->time_ns) / 2);
	event->time_ns = ongoing->first_ns - options->period_ns / 2;
	event->duration_ns = end_ns - event->time_ns;
	event->labels = &ongoing->labels;
	event->collection =
		collection_between(&ongoing->before, after ? &after->reading : &ongoing->before,
				   after && after->has_sizes);
	event->collection.interpreter = ongoing->interpreter;
	event->collection.margin_ns = options->period_ns;
	if (event->duration_ns >= options->threshold_ns && event->stack.depth)
		options->report(options->context, event);
	else if (event->duration_ns >= options->threshold_ns && ongoing->moved)
		options->miss(options->context, event->process);
	ongoing_remove(sampled, ongoing);
}

static struct ongoing *ongoing_find(const struct gc_sampled *sampled,
				    const struct gc_observation *observation)
{
	vec_for_each(&sampled->ongoing, ongoing)
		if (ongoing->event.process == observation->sample->process &&
		    ongoing->interpreter == observation->interpreter)
			return ongoing;
	return NULL;
}

/* Among those of one process, or with NULL among all. */
static void make_room(struct gc_sampled *sampled, const struct process *process, size_t limit)
{
	struct ongoing *stalest = NULL;
	size_t count = 0;

	vec_for_each(&sampled->ongoing, ongoing) {
		if (process && ongoing->event.process != process)
			continue;
		if (!count++ || ongoing->last_ns < stalest->last_ns)
			stalest = ongoing;
	}
	if (count == limit)
		ongoing_close(sampled, stalest, NULL);
}

static struct ongoing *ongoing_open(struct gc_sampled *sampled,
				    const struct gc_observation *observation)
{
	const struct sample *sample = observation->sample;

	make_room(sampled, sample->process, ONGOING_PER_PROCESS);
	make_room(sampled, NULL, ONGOING_MAX);
	vec_push(&sampled->ongoing, (struct ongoing){
					    .event = { EVENT_GC, .process = sample->process },
					    .before = observation->reading,
					    .interpreter = observation->interpreter,
					    .first_ns = sample->time_ns,
				    });
	return &sampled->ongoing.items[sampled->ongoing.count - 1];
}

static bool is_later_collection(const struct ongoing *ongoing,
				const struct gc_observation *observation)
{
	return collection_between(&ongoing->before, &observation->reading, false).generation >= 0;
}

/* Whether the thread that seems to collect is now known to. */
static bool ongoing_test(struct ongoing *ongoing, const struct gc_observation *observation)
{
	const struct sample *sample = observation->sample;

	if (!ongoing->event.tid) {
		ongoing->event.tid = sample->tid;
		ongoing->instruction = observation->instruction;
		ongoing->depth = sample->stack.depth;
	}
	ongoing->moved |= sample->tid != ongoing->event.tid ||
			  observation->instruction != ongoing->instruction ||
			  sample->stack.depth != ongoing->depth;
	ongoing->ticks += sample->count && observation->since_ns == sample->time_ns;
	return !ongoing->moved && ongoing->ticks >= UNMOVED_TICKS;
}

/* Without [gc] and whatever runs under it. */
static struct stack trigger_of(const struct stack *stack)
{
	size_t at = stack->depth;

	while (at && stack->frames[at - 1] != &frame_collector)
		at--;
	return (struct stack){ stack->frames + at, stack->depth - at };
}

/* A short loop may stay at one instruction by chance. A collector moves only in deeper frames. */
static bool ongoing_is_refuted(const struct ongoing *ongoing,
			       const struct gc_observation *observation)
{
	const struct sample *sample = observation->sample;

	return ongoing->event.stack.depth && observation->guessed && sample->collecting &&
	       sample->tid == ongoing->event.tid && sample->stack.depth == ongoing->depth &&
	       observation->instruction != ongoing->instruction;
}

static void ongoing_extend(struct ongoing *ongoing, const struct gc_observation *observation)
{
	const struct sample *sample = observation->sample;
	struct stack trigger = trigger_of(&sample->stack);

	ongoing->last_ns = MAX(ongoing->last_ns, sample->time_ns);
	if (ongoing_is_refuted(ongoing, observation)) {
		stack_release(&ongoing->event.stack);
		ongoing->event.stack = (struct stack){ 0 };
	}
	if (!sample->collecting || ongoing->event.stack.depth)
		return;
	ongoing->first_ns = MIN(ongoing->first_ns, observation->since_ns);
	if (observation->guessed && !ongoing_test(ongoing, observation))
		return;
	ongoing->event.tid = sample->tid;
	ongoing->event.stack = stack_copy(&trigger);
	labels_set_all(&ongoing->labels, sample->labels);
}

void gc_sampled_note(struct gc_sampled *sampled, const struct gc_observation *observation)
{
	struct ongoing *ongoing = ongoing_find(sampled, observation);

	if (ongoing && (!observation->running || is_later_collection(ongoing, observation))) {
		/* Samples come from several CPUs, and so only roughly in order. */
		if (observation->sample->time_ns < ongoing->last_ns)
			return;
		ongoing_close(sampled, ongoing, observation);
		ongoing = NULL;
	}
	if (observation->running)
		ongoing_extend(ongoing ?: ongoing_open(sampled, observation), observation);
}

bool gc_sampled_is_bystander(const struct gc_sampled *sampled,
			     const struct gc_observation *observation)
{
	const struct ongoing *ongoing = ongoing_find(sampled, observation);

	return observation->guessed && ongoing && ongoing->event.stack.depth &&
	       ongoing->event.tid != observation->sample->tid;
}

void gc_sampled_finish(struct gc_sampled *sampled, const struct process *process)
{
	for (size_t at = sampled->ongoing.count; at; at--) {
		struct ongoing *ongoing = &sampled->ongoing.items[at - 1];

		ongoing->event.unfinished = !process;
		if (!process || ongoing->event.process == process)
			ongoing_close(sampled, ongoing, NULL);
	}
}
