#include "runtime/cpython/task_reader.h"

#include <string.h>

#include "bpf/walk/runtime.h"
#include "runtime/cpython/asyncio.h"
#include "runtime/paged.h"

#define WAITERS_MAX (1 << 20) /* of one task, or callbacks on the way to them */
#define ALL_WAITERS_MAX (1 << 24)
#define FUTURE_DEPTH_MAX FUTURES_MAX

struct task_reader {
	struct host_walk host;
	const struct instance *instance;
	const struct task_query *query;

	struct instance *paged;
	struct cpython_heap heap;
	uint64_t waiters;
};

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	struct task_reader *reader = context;

	return !memory_read(&reader->paged->memory, address, to, size);
}

static void on_emit(void *context, const void *record, size_t size)
{
	const struct task_query *query = ((struct task_reader *)context)->query;

	query->code(query->context, record, size);
}

struct task_reader *reader_new(const struct instance *instance, const struct task_query *query)
{
	struct task_reader *reader = xcalloc(1, sizeof(*reader));
	struct walk *walk = &reader->host.walk;

	reader->instance = instance;
	reader->query = query;
	reader->paged = paged_new(instance, PAGED_MAX);
	reader->heap = cpython_heap_of(reader->paged);
	reader->host.options = WALK_TASKS;
	reader->host.read = on_read;
	reader->host.emit = on_emit;
	reader->host.context = reader;
	walk->instance = 1;
	walk->anchor = instance->anchor;
	walk->layout = instance->interpreter->layout;
	asyncio_task_layout(instance, &walk->asyncio.layout);
	return reader;
}

void reader_free(struct task_reader *reader)
{
	if (reader)
		free(reader->paged);
	free(reader);
}

const struct cpython_heap *reader_heap(const struct task_reader *reader)
{
	return &reader->heap;
}

const struct task_layout *reader_layout(const struct task_reader *reader)
{
	return &reader->host.walk.asyncio.layout;
}

void reader_refresh(struct task_reader *reader)
{
	paged_refresh(reader->paged);
}

bool reader_is_spent(const struct task_reader *reader)
{
	return paged_is_spent(reader->paged);
}

bool reader_left_out_waiters(const struct task_reader *reader)
{
	return reader->waiters >= ALL_WAITERS_MAX;
}

bool reader_is_task(struct task_reader *reader, uint64_t object)
{
	return asyncio_open(&reader->host.walk, object) == ASYNC_TASK;
}

bool reader_met_unfamiliar(const struct task_reader *reader)
{
	return reader->host.walk.asyncio.unfamiliar;
}

/* With no thread, no stamp proves a code object, and each is checked in full. */
static struct walk *begin_walk(struct task_reader *reader, uint64_t frame)
{
	struct walk *walk = &reader->host.walk;

	walk_begin(walk, reader->instance->process.pid, 0, 0);
	memset(walk->cpython.thread, 0, sizeof(walk->cpython.thread));
	walk->cpython.frame = frame;
	walk->cpython.generation = 0;
	cpython_begin_frames(walk);
	return walk;
}

/* Takes the frames of a walk up to the one at `last`, and says whether it came to that. */
static bool take_frames(const struct walk *walk, uint64_t last, address_list *words)
{
	words->count = 0;
	for (uint32_t at = 0; at < walk->sample.length; at++) {
		uint64_t word = walk->sample.words[at];

		if (WORD_TAG(word) == WORD_CODE)
			vec_push(words, WORD_VALUE(word));
		else if (WORD_TAG(word) == WORD_TRUNCATED)
			vec_push(words, TASK_FRAMES_CUT);
		else if (word == WORD(WORD_ADDRESS, last))
			return true;
	}
	return false;
}

bool reader_read_frames(struct task_reader *reader, uint64_t frame, struct reading *reading)
{
	struct walk *walk = begin_walk(reader, frame);

	/* The checks on a leaf that is just being linked are not for one that is parked. */
	walk->cpython.steps = 1;
	if (!cpython_steps(walk) || walk->loss)
		return false;
	take_frames(walk, 0, &reading->words);
	return true;
}

/* Every task that the callbacks of the future at `id` lead to. Returns how many it followed. */
static size_t add_callers(struct walk *walk, uint64_t id, address_list *waiters)
{
	struct asyncio_walk *async = &walk->asyncio;
	size_t budget = WAITERS_MAX, level_end = 1, depth = 0;
	address_list futures = { 0 };

	vec_push(&futures, id);
	for (size_t at = 0; at < futures.count && depth < FUTURE_DEPTH_MAX; at++) {
		async->callback_at = async->callback_count = 0;
		if (asyncio_open(walk, futures.items[at]))
			asyncio_begin_callbacks(walk);
		for (; budget && async->callback_at < async->callback_count; budget--) {
			int kind = asyncio_follow_callback(walk, asyncio_next_callback(walk));

			if (kind != ASYNC_OTHER && asyncio_is_pending(walk))
				vec_push(kind == ASYNC_TASK ? waiters : &futures, async->address);
		}
		if (at + 1 == level_end) {
			level_end = futures.count;
			depth++;
		}
	}
	vec_release(&futures);
	return WAITERS_MAX - budget;
}

/* The task is open. A waiter may be added twice. */
static void read_waiters(struct task_reader *reader, struct reading *reading)
{
	struct walk *walk = &reader->host.walk;
	const struct task_layout *layout = &walk->asyncio.layout;
	bool several = object_field(walk, uint8_t, layout->future_awaited_by_set);
	uint64_t set = object_word(walk, layout->future_awaited_by);

	reading->waiters.count = 0;
	if (asyncio_open_waiter(walk))
		vec_push(&reading->waiters, walk->asyncio.address);
	if (reader_left_out_waiters(reader))
		return;
	if (!layout->future_awaited_by) {
		reader->waiters += add_callers(walk, reading->id, &reading->waiters);
	} else if (several) {
		cpython_items(&reader->heap, set, WAITERS_MAX, &reading->waiters);
		reader->waiters += reading->waiters.count;
	}
}

/* The generator that a task's coroutine is or wraps, left open; or 0 for one written in C. */
static uint64_t open_root(struct walk *walk, uint64_t coroutine)
{
	int kind = asyncio_open(walk, coroutine);

	if (kind == ASYNC_WRAPPER)
		kind = asyncio_open(walk, object_word(walk, walk->layout.asyncio.object_body));
	return asyncio_has_frame(kind) ? walk->asyncio.address : 0;
}

static void read_state(struct walk *walk, struct reading *reading)
{
	const struct asyncio_layout *layout = &walk->layout.asyncio;
	uint8_t state;

	/* A future that is done has already asked for the task's turn. */
	if (asyncio_open(walk, reading->future) && !asyncio_is_pending(walk))
		reading->future = 0;
	reading->state = reading->future ? TASK_WAITING : TASK_READY;
	if (!open_root(walk, reading->coroutine))
		return;
	state = object_field(walk, uint8_t, layout->generator_state);
	if (state == layout->state_created)
		reading->state = TASK_NEW;
	else if (state == layout->state_running)
		reading->state = TASK_RUNNING;
}

bool reader_read_task(struct task_reader *reader, uint64_t id, struct reading *reading)
{
	struct walk *walk = begin_walk(reader, 0);
	const struct task_layout *layout = &walk->asyncio.layout;

	if (asyncio_open(walk, id) != ASYNC_TASK || !asyncio_is_pending(walk))
		return false;
	reading->id = id;
	reading->coroutine = object_word(walk, layout->task_coroutine);
	reading->name = object_word(walk, layout->task_name);
	reading->future = object_word(walk, layout->task_waiter);
	if (!reading->coroutine || !reading->name)
		return false;
	read_waiters(reader, reading);
	read_state(walk, reading);

	asyncio_push_frames(walk, reading->coroutine);
	reading->words.count = 0;
	if (reading->state == TASK_RUNNING)
		vec_push(&reading->words, TASK_FRAMES_CUT);
	for (uint32_t at = walk->sample.length; at--;)
		vec_push(&reading->words, WORD_VALUE(walk->sample.words[at]));
	return true;
}

/* Awaiting a future makes an iterator, whose first member it is. */
static void read_awaited(struct task_reader *reader, uint64_t awaited, struct reading *reading)
{
	struct walk *walk = &reader->host.walk;
	int kind = ASYNC_OTHER;

	reading->future = 0;
	if (cpython_type_is(&reader->heap, awaited, "_asyncio.FutureIter")) {
		reading->future =
			cpython_word(&reader->heap, awaited + reader->heap.layout.object_body);
		kind = asyncio_open(walk, reading->future);
	}
	reading->state =
		kind != ASYNC_OTHER && !asyncio_is_pending(walk) ? TASK_READY : TASK_WAITING;
}

bool reader_read_coroutine(struct task_reader *reader, uint64_t coroutine, struct reading *reading,
			   address_list *frames)
{
	struct walk *walk = begin_walk(reader, 0);
	const struct asyncio_layout *layout = &walk->layout.asyncio;
	uint8_t state;

	frames->count = reading->words.count = 0;
	reading->coroutine = coroutine;
	if (!open_root(walk, coroutine))
		return false;
	state = object_field(walk, uint8_t, layout->generator_state);
	reading->state = state == layout->state_running ? TASK_RUNNING : TASK_NEW;
	if (state != layout->state_awaiting)
		return state == layout->state_running || state == layout->state_created;

	walk->asyncio.awaited = coroutine;
	for (int steps = 0, done = false; !done && steps < TASK_FRAMES_MAX; steps++) {
		done = asyncio_frame_step(walk);
		if (frames->count < walk->sample.length)
			vec_push(frames, walk->asyncio.address + layout->generator_frame);
	}
	for (uint32_t at = walk->sample.length; at--;)
		vec_push(&reading->words, WORD_VALUE(walk->sample.words[at]));
	read_awaited(reader, walk->asyncio.awaited, reading);
	return true;
}

uint64_t reader_task_coroutine(struct task_reader *reader, uint64_t task)
{
	struct walk *walk = &reader->host.walk;

	return asyncio_open(walk, task) == ASYNC_TASK && asyncio_is_pending(walk)
		       ? object_word(walk, walk->asyncio.layout.task_coroutine)
		       : 0;
}

void reader_read_running(struct task_reader *reader, const thread_list *threads,
			 struct reading *reading)
{
	struct walk *walk = &reader->host.walk;
	uint64_t root = open_root(walk, reading->coroutine) + walk->layout.asyncio.generator_frame;
	address_list words = { 0 };

	vec_for_each(threads, thread) {
		begin_walk(reader, 0);
		walk->thread = (struct thread_memo){ .state = thread->state };
		walk->thread_pointer = thread->id;
		if (!cpython_is_running(walk, thread->state))
			continue;
		cpython_walk(walk);
		if (!walk->loss && take_frames(walk, root, &words)) {
			vec_release(&reading->words);
			reading->words = words;
			return;
		}
	}
	vec_release(&words);
}

static uint64_t hash_list(const address_list *list, size_t first, uint64_t seed)
{
	if (first >= list->count)
		return seed;
	return hash_bytes(list->items + first, (list->count - first) * sizeof(uint64_t), seed);
}

uint64_t reading_digest(const struct reading *reading)
{
	bool moves = reading->state == TASK_RUNNING && reading->words.count;
	uint64_t facts[] = {
		reading->coroutine,
		reading->name,
		reading->future,
		reading->state,
		/* A running leaf is hardly ever at one instruction twice, but in one function. */
		moves ? reading->words.items[0] >> 32 : 0,
	};

	return hash_list(&reading->words, moves,
			 hash_list(&reading->waiters, 0, hash_bytes(facts, sizeof(facts), 0)));
}

void reading_release(struct reading *reading)
{
	vec_release(&reading->words);
	vec_release(&reading->waiters);
}

struct stack reader_stack(struct task_reader *reader, const struct reading *reading,
			  struct task_list *list)
{
	struct stack stack = { xcalloc(reading->words.count + 1, sizeof(struct frame *)), 0 };

	vec_for_each(&reading->words, word) {
		struct frame *frame = *word >= TASK_FRAMES_UNREADABLE
					      ? &frame_truncated
					      : reader->query->frame(reader->query->context, *word);

		if (frame)
			stack.frames[stack.depth++] = task_list_frame(list, frame);
	}
	return stack;
}
