#include "resolve/async.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "model/task.h"

/* A server may name every request, so the markers are forgotten now and then. */
#define MARKERS_MAX 4096

enum warning {
	WARNING_OLD = 1 << 0,
	WARNING_PURE_PYTHON = 1 << 1,
	WARNING_UNFAMILIAR = 1 << 2,
};

/* A process that has been seen to run tasks. */
struct acquaintance {
	uint64_t settled_ns; /* samples from before this were taken by its release's layout */
};

struct splicer {
	struct codes *codes;
	struct splicer_hooks hooks;
	struct table markers; /* by the hash of a name's words */
	struct table processes;
	bool numbered; /* default names keep their serial numbers */
	unsigned int warned;
	struct draft spliced;
};

/* What is left of a sample's words, and of the frames on its stack. */
struct cursor {
	const struct raw_sample *raw;
	const __u64 *word, *end;
	const struct draft *stack;
	size_t frame;
};

struct splicer *splicer_new(struct codes *codes, const struct splicer_hooks *hooks, bool numbered)
{
	struct splicer *splicer = xcalloc(1, sizeof(*splicer));

	splicer->codes = codes;
	splicer->numbered = numbered;
	splicer->hooks = *hooks;
	return splicer;
}

void splicer_free(struct splicer *splicer)
{
	if (!splicer)
		return;
	table_release(&splicer->markers, free);
	table_release(&splicer->processes, free);
	vec_release(&splicer->spliced.frames);
	free(splicer);
}

static struct acquaintance *splicer_meet(struct splicer *splicer, const struct instance *instance)
{
	const struct interpreter *interpreter = instance->interpreter;
	uint64_t hash = hash_number(instance->process.pid);
	struct acquaintance *known = table_find(&splicer->processes, hash, NULL, NULL);
	struct task_layout layout;

	if (known)
		return known;
	known = xcalloc(1, sizeof(*known));
	table_insert(&splicer->processes, hash, known);
	if (splicer->hooks.task_layout && interpreter->ops->task_layout(instance, &layout) &&
	    memcmp(&layout, &interpreter->layout.asyncio.task, sizeof(layout))) {
		splicer->hooks.task_layout(splicer->hooks.context, instance->process.pid, &layout);
		known->settled_ns = clock_now();
	}
	return known;
}

void splicer_forget(struct splicer *splicer, const struct instance *instance)
{
	uint64_t hash = hash_number(instance->process.pid);
	struct acquaintance *known = table_find(&splicer->processes, hash, NULL, NULL);

	if (!known)
		return;
	if (known->settled_ns)
		splicer->hooks.task_layout(splicer->hooks.context, instance->process.pid, NULL);
	table_remove(&splicer->processes, hash, known);
	free(known);
}

static void warn_once(struct splicer *splicer, const struct instance *instance,
		      enum warning warning, const char *reason)
{
	if (!(splicer->warned & warning))
		log_info("process %d, %s %s, keeps its plain stacks: %s", instance->process.pid,
			 instance->process.runtime, instance->process.version, reason);
	splicer->warned |= warning;
}

/* A task that is written in Python has its own method just outside its coroutine. */
static void explain_plain_stack(struct splicer *splicer, const struct instance *instance,
				const struct draft *draft)
{
	bool old = !instance->interpreter->layout.asyncio.object_span, after_generator = false;

	if (splicer->warned & (old ? WARNING_OLD : WARNING_PURE_PYTHON))
		return;
	if (!instance->interpreter->ops->task_layout)
		return warn_once(splicer, instance, WARNING_OLD,
				 "the tasks of that runtime cannot be followed");
	vec_for_each(&draft->frames, one) {
		if (one->frame->kind != FRAME_PYTHON)
			continue;
		if (old && task_frame_is_plumbing(one->frame))
			return warn_once(splicer, instance, WARNING_OLD,
					 "following tasks needs CPython 3.11 or later");
		if (after_generator && text_starts_with(one->frame->name, "Task.__step"))
			return warn_once(splicer, instance, WARNING_PURE_PYTHON,
					 "its tasks are asyncio's pure-Python ones, "
					 "and --async follows only those of _asyncio");
		after_generator = one->address;
	}
}

static bool next_is(const struct cursor *cursor, enum word_tag tag)
{
	return cursor->word < cursor->end && WORD_TAG(*cursor->word) == tag;
}

static char *name_decode(const __u64 *words, size_t count)
{
	size_t size = count ? WORD_VALUE(words[0]) >> 8 : 0, width = count ? words[0] & 0xff : 1;
	char text[4 * TASK_NAME_BYTES + sizeof("...")];
	uint8_t bytes[TASK_NAME_BYTES] = { 0 };
	size_t used = 0;

	if (!count || !width || width > 4)
		return xstrdup("Task-N");
	for (size_t at = 1; at < count && at <= TASK_NAME_WORDS; at++)
		memcpy(bytes + 7 * (at - 1), &words[at], 7);
	for (size_t at = 0; at + width <= MIN(size, sizeof(bytes)); at += width) {
		uint32_t point = 0;

		memcpy(&point, bytes + at, width);
		used += utf8_encode(point, text + used);
	}
	if (size > sizeof(bytes))
		used += sprintf(text + used, "...");
	return text_printable_bytes(text, used);
}

static struct frame *take_marker(struct splicer *splicer, struct cursor *cursor)
{
	const __u64 *words = cursor->word;
	struct frame *marker;
	char *name;
	uint64_t hash;

	while (next_is(cursor, WORD_TASK_NAME))
		cursor->word++;
	hash = hash_bytes(words, (cursor->word - words) * sizeof(*words), 0);
	marker = table_find(&splicer->markers, hash, NULL, NULL);
	if (marker)
		return marker;

	name = name_decode(words, cursor->word - words);
	marker = task_marker(splicer->numbered ? name : task_name_merged(name));
	table_insert(&splicer->markers, hash, marker);
	free(name);
	return marker;
}

/* Up to the task's outermost frame, less the calls by which it started an eager one. */
static bool take_running(struct draft *to, struct cursor *cursor, uint64_t root)
{
	const struct draft_frame *frames = cursor->stack->frames.items;
	size_t first = cursor->frame, last = first;

	while (last < cursor->stack->frames.count && frames[last].address != root)
		last++;
	if (last == cursor->stack->frames.count)
		return false;
	while (cursor->frame && first < last &&
	       (frames[first].frame->kind == FRAME_NATIVE ||
		task_frame_is_plumbing(frames[first].frame)))
		first++;
	while (first <= last)
		vec_push(&to->frames, frames[first++]);
	cursor->frame = first;
	return true;
}

/* Innermost first, less those of gather, wait and their like. */
static void take_suspended(struct splicer *splicer, struct cursor *cursor)
{
	struct draft *to = &splicer->spliced;
	const __u64 *outermost = cursor->word;
	size_t before = to->frames.count;

	while (next_is(cursor, WORD_TASK_FRAME))
		cursor->word++;
	for (const __u64 *word = cursor->word; word-- > outermost;) {
		struct frame *frame = &frame_truncated;

		if (WORD_VALUE(*word) == TASK_FRAMES_CUT)
			to->flaw = LOSS_TOO_DEEP;
		else if (WORD_VALUE(*word) == TASK_FRAMES_UNREADABLE)
			to->flaw = LOSS_CUT_UNREADABLE;
		else
			frame = codes_frame(splicer->codes, cursor->raw->cpu, WORD_VALUE(*word));
		if (frame == &frame_unknown)
			to->flaw = LOSS_UNNAMED;
		if (frame && (to->frames.count > before || word == outermost ||
			      !task_frame_is_plumbing(frame)))
			draft_add(to, frame);
	}
}

static bool take_tasks(struct splicer *splicer, struct cursor *cursor)
{
	struct draft *to = &splicer->spliced;
	uint64_t note;

	to->frames.count = 0;
	to->flaw = cursor->stack->flaw;
	while (next_is(cursor, WORD_TASK)) {
		uint64_t root = WORD_VALUE(*cursor->word++);
		struct frame *marker = take_marker(splicer, cursor);

		if (!root)
			take_suspended(splicer, cursor);
		else if (!take_running(to, cursor, root))
			return false;
		draft_add(to, marker);
	}
	note = next_is(cursor, WORD_TASK_NOTE) ? WORD_VALUE(*cursor->word) : 0;
	if (note == TASK_NOTE_CUT || note == TASK_NOTE_UNREADABLE) {
		draft_add(to, &frame_truncated);
		to->flaw = note == TASK_NOTE_CUT ? LOSS_TASK_CHAIN : LOSS_CUT_UNREADABLE;
	}
	return true;
}

void splicer_apply(struct splicer *splicer, const struct instance *instance,
		   const struct raw_sample *raw, struct draft *draft)
{
	struct cursor cursor = { raw, raw->words, raw->words + raw->length, draft, 0 };
	const struct acquaintance *known;

	while (cursor.word < cursor.end && !next_is(&cursor, WORD_TASK) &&
	       !next_is(&cursor, WORD_TASK_NOTE))
		cursor.word++;
	if (cursor.word == cursor.end)
		return explain_plain_stack(splicer, instance, draft);

	known = splicer_meet(splicer, instance);
	if (*cursor.word == WORD(WORD_TASK_NOTE, TASK_NOTE_UNFAMILIAR) &&
	    raw->time_ns > known->settled_ns)
		warn_once(splicer, instance, WARNING_UNFAMILIAR,
			  "its _asyncio.Task is not laid out like that of its release");
	if (splicer->markers.count > MARKERS_MAX)
		table_release(&splicer->markers, free);
	if (next_is(&cursor, WORD_TASK) && take_tasks(splicer, &cursor)) {
		struct draft plain = *draft;

		draft->frames = splicer->spliced.frames;
		draft->flaw = splicer->spliced.flaw;
		splicer->spliced.frames = plain.frames;
	}
}
