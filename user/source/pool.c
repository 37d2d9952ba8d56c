#include "source/pool.h"

#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "bpf/abi/pools.h"
#include "model/stack.h"
#include "target/title.h"

/* Nobody tells us when a thread ends, so a table is emptied when it has grown to this. */
#define WORKERS_MAX 4096
#define CALLS_MAX 1024
#define CALL_FRAMES_MAX (1 << 15) /* in all */

/* A Python thread has no frames as it starts and ends, but not for this many samples in a row. */
#define SAMPLES_TO_BE_NATIVE 4

/* One bit for each library that has been met, until the bits run out. */
typedef uint64_t library_set;
#define LIBRARY_BITS 64

enum code_owner {
	OWNER_INTERPRETER,
	OWNER_SYSTEM, /* which every thread runs, and so tells nothing */
	OWNER_LIBRARY,
};

struct code_range {
	uint64_t start, end;
	uint64_t file; /* a hash of its device and inode */
	enum code_owner owner;
};

struct worker {
	library_set libraries;
	unsigned int samples;
};

/* A Python stack, down to its instruction, that has been seen to call into a library. */
struct call {
	struct stack stack;
	library_set libraries;
};

/* What a Python thread was doing at the last survey. */
struct caller {
	int tid;
	uint64_t call; /* the hash of its stack */
	unsigned int survey;
};

struct pool {
	int pid;
	char *program;

	VEC(struct code_range) ranges;
	VEC(uint64_t) files; /* by their bits */

	struct table workers, calls;
	struct table markers; /* by the comm that each stands for */
	size_t call_frames;
	VEC(struct caller) callers; /* in order of tid */
	unsigned int survey;

	VEC(struct frame *) frames;
};

struct pool *pool_new(int pid, const char *program)
{
	return xmemdup(&(struct pool){ .pid = pid, .program = xstrdup(program) },
		       sizeof(struct pool));
}

static void call_free(void *item)
{
	stack_release(&((struct call *)item)->stack);
	free(item);
}

void pool_free(struct pool *pool)
{
	table_release(&pool->workers, free);
	table_release(&pool->markers, free);
	table_release(&pool->calls, call_free);
	vec_release(&pool->ranges);
	vec_release(&pool->files);
	vec_release(&pool->callers);
	vec_release(&pool->frames);
	free(pool->program);
	free(pool);
}

static enum code_owner owner_by_name(const char *name)
{
	static const char *const system[] = {
		"libc.",       "libc-",	      "ld-",	     "libm.",	 "libm-",
		"libpthread",  "libstdc++",   "libc++",	     "libgcc_s", "libffi",
		"libjemalloc", "libtcmalloc", "libmimalloc",
	};

	if (text_starts_with(name, "libpython") || text_starts_with(name, "libpypy"))
		return OWNER_INTERPRETER;
	for (size_t at = 0; at < ARRAY_SIZE(system); at++)
		if (text_starts_with(name, system[at]))
			return OWNER_SYSTEM;
	return OWNER_LIBRARY;
}

static uint64_t file_of(const struct mapping *mapping)
{
	return hash_bytes(&mapping->inode, sizeof(mapping->inode), mapping->device);
}

void pool_set_maps(struct pool *pool, const mapping_list *maps, uint64_t anchor)
{
	uint64_t interpreter = 0;

	/* The runtime's state is in its file's data, or in the zeroed pages after those. */
	vec_for_each(maps, mapping)
		if (mapping->inode && mapping->start <= anchor)
			interpreter = file_of(mapping);
	pool->ranges.count = 0;
	vec_for_each(maps, mapping) {
		struct code_range range = { mapping->start, mapping->end, file_of(mapping),
					    OWNER_INTERPRETER };

		if (!mapping->executable || !mapping->inode)
			continue;
		if (range.file != interpreter)
			range.owner = owner_by_name(text_basename(mapping->path));
		vec_push(&pool->ranges, range);
	}
}

static library_set library_bit(struct pool *pool, uint64_t file)
{
	size_t bit = 0;

	while (bit < pool->files.count && pool->files.items[bit] != file)
		bit++;
	if (bit == LIBRARY_BITS)
		return 0;
	if (bit == pool->files.count)
		vec_push(&pool->files, file);
	return 1ULL << bit;
}

/*
 * The libraries of the thread's innermost calls, as far as the interpreter that made those. One
 * address of the interpreter's amid the system's is a leftover in a frame of libc, and is passed
 * over.
 */
static library_set libraries_of(struct pool *pool, const struct raw_sample *raw)
{
	enum code_owner last = OWNER_SYSTEM;
	library_set libraries = 0;
	bool passed_over = false;

	for (const __u64 *word = raw->words; word < raw->words + raw->length; word++) {
		const struct code_range *range;
		size_t below;

		if (WORD_TAG(*word) != WORD_SCANNED)
			continue;
		below = vec_count_up_to(&pool->ranges, start, WORD_VALUE(*word));
		range = below ? &pool->ranges.items[below - 1] : NULL;
		if (!range || WORD_VALUE(*word) >= range->end)
			continue;
		if (range->owner == OWNER_INTERPRETER
			    ? libraries || passed_over
			    : range->owner == OWNER_LIBRARY && last == OWNER_INTERPRETER)
			break;
		passed_over |= range->owner == OWNER_INTERPRETER;
		last = range->owner;
		if (range->owner == OWNER_LIBRARY)
			libraries |= library_bit(pool, range->file);
	}
	return libraries;
}

/* From its innermost Python frame on, since what lies beyond that is the thread's own. */
static struct stack python_part(struct stack stack)
{
	while (stack.depth && stack.frames[0]->kind != FRAME_PYTHON) {
		stack.frames++;
		stack.depth--;
	}
	return stack;
}

static uint64_t call_hash(const struct raw_sample *raw, const struct stack *stack)
{
	uint64_t hash = 0;

	for (uint32_t at = 0; !hash && at < raw->length; at++)
		if (WORD_TAG(raw->words[at]) == WORD_CODE)
			hash = 1 + (uint64_t)(uint32_t)raw->words[at];
	for (size_t at = 0; at < stack->depth; at++)
		hash = hash_number(hash) ^ frame_hash(stack->frames[at]);
	return hash;
}

static void note_call(struct pool *pool, uint64_t hash, const struct stack *stack,
		      library_set libraries)
{
	struct call *call = table_find(&pool->calls, hash, NULL, NULL);

	if (!call) {
		if (pool->calls.count == CALLS_MAX || pool->call_frames > CALL_FRAMES_MAX) {
			table_release(&pool->calls, call_free);
			pool->call_frames = 0;
		}
		call = xmemdup(&(struct call){ .stack = stack_copy(stack) }, sizeof(*call));
		table_insert(&pool->calls, hash, call);
		pool->call_frames += stack->depth;
	}
	call->libraries |= libraries;
}

static struct caller *caller_find(const struct pool *pool, int tid)
{
	size_t below = vec_count_up_to(&pool->callers, tid, tid);

	return below && pool->callers.items[below - 1].tid == tid ? &pool->callers.items[below - 1]
								  : NULL;
}

static int by_tid(const void *a, const void *b)
{
	return ((const struct caller *)a)->tid - ((const struct caller *)b)->tid;
}

static void note_caller(struct pool *pool, int tid, uint64_t call)
{
	if (!caller_find(pool, tid)) {
		vec_push(&pool->callers, (struct caller){ .tid = tid });
		vec_sort(&pool->callers, by_tid);
	}
	*caller_find(pool, tid) = (struct caller){ tid, call, pool->survey };
}

/*
 * A thread that was walked from another CPU as it ran has no registers to go by, and its stack may
 * be torn. So only its own samples and its waits teach us calls, and such a walk can only match
 * one.
 */
static void take_python(struct pool *pool, const struct raw_sample *raw, const struct stack *whole)
{
	bool exact = raw->trigger == TRIGGER_CPU || raw->flags & SAMPLE_PARKED;
	library_set libraries = exact ? libraries_of(pool, raw) : 0;
	struct stack stack = python_part(*whole);
	uint64_t hash;

	if (!libraries && raw->trigger == TRIGGER_CPU)
		return;
	hash = call_hash(raw, &stack);
	if (libraries && stack.depth)
		note_call(pool, hash, &stack, libraries);
	if (raw->trigger == TRIGGER_CALLER)
		note_caller(pool, (int)raw->tid, hash);
}

/* Those that it does not list may be listed again unchanged, so they are kept while there is room.
 */
static void take_survey(struct pool *pool, const struct raw_sample *raw)
{
	size_t kept = 0;

	pool->survey++;
	for (uint32_t at = 0; at < raw->length; at++) {
		struct caller *caller = caller_find(pool, (int)WORD_VALUE(raw->words[at]));

		if (caller)
			caller->survey = pool->survey;
	}
	if (pool->callers.count < raw->length + POOL_THREADS_MAX)
		return;
	vec_for_each(&pool->callers, caller)
		if (caller->survey == pool->survey)
			pool->callers.items[kept++] = *caller;
	pool->callers.count = kept;
}

static struct frame *marker_of(struct pool *pool, const struct raw_sample *raw)
{
	char name[THREAD_NAME_SIZE] = "", *shown, *text;
	struct frame *marker;
	size_t size = 0;

	for (uint32_t at = 0; at < raw->length && size < sizeof(name); at++) {
		if (WORD_TAG(raw->words[at]) == WORD_THREAD_NAME) {
			memcpy(name + size, &(uint32_t){ raw->words[at] }, THREAD_NAME_WORD_SIZE);
			size += THREAD_NAME_WORD_SIZE;
		}
	}
	name[sizeof(name) - 1] = '\0';
	marker = table_find(&pool->markers, hash_text(name, 0), NULL, NULL);
	if (marker)
		return marker;
	if (pool->markers.count == WORKERS_MAX)
		table_release(&pool->markers, free);
	shown = comm_without_title(pool->pid, name, pool->program);
	text = xasprintf("[native thread %s]", shown);
	marker = frame_copy(&(struct frame){
		.name = text, .kind = FRAME_MARKER, .marker = MARKER_NATIVE_THREAD });
	table_insert(&pool->markers, hash_text(name, 0), marker);
	free(text);
	free(shown);
	return marker;
}

static struct worker *worker_get(struct pool *pool, uint32_t tid)
{
	struct worker *worker = table_find(&pool->workers, hash_number(tid), NULL, NULL);

	if (!worker) {
		if (pool->workers.count == WORKERS_MAX)
			table_release(&pool->workers, free);
		worker = xcalloc(1, sizeof(*worker));
		table_insert(&pool->workers, hash_number(tid), worker);
	}
	return worker;
}

/* Several threads that are in the very same call leave no doubt about the line. */
static const struct call *call_served(const struct pool *pool, const struct worker *worker, int tid)
{
	const struct call *served = NULL;

	vec_for_each(&pool->callers, caller) {
		const struct call *call = table_find(&pool->calls, caller->call, NULL, NULL);

		if (caller->survey != pool->survey || caller->tid == tid || !call ||
		    !(call->libraries & worker->libraries))
			continue;
		if (served && served != call)
			return NULL;
		served = call;
	}
	return served;
}

static void append(struct pool *pool, const struct stack *stack)
{
	for (size_t at = 0; at < stack->depth; at++)
		vec_push(&pool->frames, stack->frames[at]);
}

static bool has_native_frames(const struct stack *stack)
{
	for (size_t at = 0; at < stack->depth; at++)
		if (stack->frames[at]->kind == FRAME_NATIVE)
			return true;
	return false;
}

static void take_worker(struct pool *pool, const struct raw_sample *raw, struct stack *stack)
{
	struct worker *worker = worker_get(pool, raw->tid);
	const struct call *call;

	worker->libraries |= libraries_of(pool, raw);
	if (++worker->samples < SAMPLES_TO_BE_NATIVE && !worker->libraries) {
		if (!has_native_frames(stack))
			stack->depth = 0;
		return;
	}
	call = call_served(pool, worker, (int)raw->tid);
	pool->frames.count = 0;
	append(pool, stack);
	vec_push(&pool->frames, marker_of(pool, raw));
	if (call)
		append(pool, &call->stack);
	*stack = (struct stack){ pool->frames.items, pool->frames.count };
}

void pool_take(struct pool *pool, const struct raw_sample *raw, struct stack *stack)
{
	if (raw->trigger == TRIGGER_SURVEY)
		take_survey(pool, raw);
	else if (raw->flags & SAMPLE_NO_PYTHON)
		take_worker(pool, raw, stack);
	else
		take_python(pool, raw, stack);
}
