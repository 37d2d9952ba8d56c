/*
 * Everything that reads a process's memory: the walkers with the resolver behind them, code
 * objects, thread names, locals and tasks. An input is a replica.
 *
 *   fuzz_memory --capture PID PREFIX    writes a seed for each reading, to PREFIX and its key
 */
#include <stdio.h>

#include "bpf/walk/runtime.h"
#include "resolve/resolver.h"
#include "resolve/tasks.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/replica.h"

#define THREADS_READ 3
#define FRAMES_READ 2

struct walker {
	struct host_walk host;
	struct instance *instance;
	struct resolver *resolver;
	runtime_thread_list threads;
};

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	const struct walker *walker = context;

	return !memory_read(&walker->instance->memory, address, to, size);
}

/* A copy of just that size, so that ASan sees a read past its end. */
static void on_emit(void *context, const void *record, size_t size)
{
	const struct walker *walker = context;
	void *copy = xmemdup(record, size);

	resolver_take_code(walker->resolver, walker->instance, copy, size);
	free(copy);
}

static void ignore_record(void *context, const void *record, size_t size)
{
}

static runtime_thread_list list_threads(const struct instance *instance)
{
	runtime_thread_list threads = { 0 };

	if (instance->interpreter->ops->threads)
		instance->interpreter->ops->threads(instance, &threads);
	threads.count = MIN(threads.count, THREADS_READ);
	return threads;
}

/* There is one, as it is large. */
static struct walker *walker_open(struct instance *instance, unsigned int options)
{
	static struct walker walker;

	memset(&walker, 0, sizeof(walker));
	walker.host.options = options;
	walker.host.read = on_read;
	walker.host.emit = on_emit;
	walker.host.context = &walker;
	walker.host.walk.instance = 1;
	walker.host.walk.anchor = instance->anchor;
	walker.host.walk.layout = instance->interpreter->layout;
	walker.instance = instance;
	walker.resolver = resolver_new(&(struct resolver_options){ .async = options & WALK_TASKS });
	walker.threads = list_threads(instance);
	return &walker;
}

static void walker_close(struct walker *walker)
{
	resolver_forget(walker->resolver, walker->instance);
	resolver_free(walker->resolver);
	vec_release(&walker->threads);
}

static struct raw_sample *walk_thread(struct walker *walker, const struct runtime_thread *thread)
{
	struct walk *walk = &walker->host.walk;

	walk_begin(walk, 0, 0, 0);
	walk->thread_pointer = thread->id;
	walk_runtime(walk);
	expect(walk->loss < LOSS_COUNT && walk->sample.length <= WORDS_MAX);
	return walk->loss ? NULL : &walk->sample;
}

static size_t take_stack(struct walker *walker, const struct runtime_thread *thread)
{
	struct raw_sample *raw = walk_thread(walker, thread);
	struct sample sample;

	if (!raw)
		return 0;
	raw->thread_id = 0; /* thread names are a reading of their own */
	expect(resolver_take_sample(walker->resolver, walker->instance, raw, &sample) < LOSS_COUNT);
	expect_printable_stack(&sample.stack);
	return sample.stack.depth;
}

/* The second walk finds its thread and code objects cached, and perhaps changed since. */
static size_t take_stacks(struct instance *instance, unsigned int options)
{
	struct walker *walker = walker_open(instance, options);
	size_t frames = 0;

	vec_for_each(&walker->threads, thread) {
		frames += take_stack(walker, thread);
		frames += take_stack(walker, thread);
	}
	walker_close(walker);
	return frames;
}

static size_t read_stacks(struct instance *instance, uint32_t variant)
{
	return take_stacks(instance, variant & (WALK_ENTRIES | WALK_ADDRESSES));
}

static size_t read_async_stacks(struct instance *instance, uint32_t variant)
{
	return take_stacks(instance, WALK_TASKS | (variant & (WALK_ENTRIES | WALK_ADDRESSES)));
}

/* Naming the functions of PyPy's machine code reads so much that few mutations hit the walker. */
static size_t read_unnamed_stacks(struct instance *instance, uint32_t variant)
{
	struct walker *walker = walker_open(instance, variant & WALK_ENTRIES);
	size_t words = 0;

	walker->host.emit = ignore_record;
	vec_for_each(&walker->threads, thread) {
		const struct raw_sample *raw = walk_thread(walker, thread);

		words += raw ? raw->length : 0;
	}
	walker_close(walker);
	return words;
}

static size_t take_locals(const struct instance *instance, uint64_t frame)
{
	local_list *locals = instance->interpreter->ops->locals(instance, frame);
	size_t count = locals ? locals->count : 0;

	for (size_t at = 0; at < count; at++) {
		expect_printable(locals->items[at].name);
		expect_printable(locals->items[at].repr);
	}
	local_list_free(locals);
	return count;
}

/* Of the innermost frames of the newest thread. */
static size_t read_locals(struct instance *instance, uint32_t variant)
{
	struct walker *walker = walker_open(instance, WALK_ADDRESSES);
	const struct raw_sample *raw = NULL;
	size_t count = 0, frames = 0;

	walker->host.emit = ignore_record;
	if (instance->interpreter->ops->locals && walker->threads.count)
		raw = walk_thread(walker, walker->threads.items);
	for (uint32_t at = 0; raw && at < raw->length; at++)
		if (WORD_TAG(raw->words[at]) == WORD_ADDRESS && frames++ < FRAMES_READ)
			count += take_locals(instance, WORD_VALUE(raw->words[at]));
	walker_close(walker);
	return count;
}

static size_t read_thread_names(struct instance *instance, uint32_t variant)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	runtime_thread_list threads = list_threads(instance);
	size_t count = 0;

	vec_for_each(&threads, thread) {
		char *name = ops->thread_name ? ops->thread_name(instance, thread->id) : NULL;

		count += !!name;
		expect_printable(name);
		free(name);
	}
	vec_release(&threads);
	return count;
}

/* What is asked once of each process. */
static size_t read_state(struct instance *instance, uint32_t variant)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	struct jit_report jit = { 0 };
	path_list roots = { 0 };
	struct error error;
	size_t count = ops->check && !ops->check(instance, &error);

	if (ops->import_roots)
		ops->import_roots(instance, &roots);
	if (ops->jit)
		ops->jit(instance, &jit);
	for (size_t at = 1; at < jit.ranges.count; at++)
		expect(jit.ranges.items[at - 1].end <= jit.ranges.items[at].start);
	vec_for_each(&roots, root) {
		expect_printable(*root);
		free(*root);
	}
	count += roots.count + jit.ranges.count;
	vec_release(&jit.ranges);
	vec_release(&roots);
	return count;
}

static size_t read_collector(struct instance *instance, uint32_t variant)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	gc_record_list records = { 0 };
	flag_list flags = { 0 };
	struct error error;
	size_t count;

	if (ops->gil_at)
		ops->gil_at(instance, instance->anchor + variant);
	if (ops->gc_flags)
		ops->gc_flags(instance, &flags);
	if (ops->gc_stats)
		ops->gc_stats(instance, !(variant & 1), &records, &error);
	count = flags.count + records.count;
	vec_release(&records);
	vec_release(&flags);
	return count;
}

static size_t list_tasks(struct instance *instance, enum task_kinds kinds)
{
	struct task_lister *lister = task_lister_new(true);
	struct task_list list = { 0 };
	struct error error;
	size_t count;

	task_lister_read(lister, instance, kinds, &list, &error);
	vec_for_each(&list.tasks, task) {
		expect_printable(task->name);
		expect_printable(task->waits_for);
		expect_printable_stack(&task->stack);
		vec_for_each(&task->awaited_by, waiter)
			expect(*waiter < list.tasks.count);
	}
	count = list.tasks.count;
	task_list_release(&list);
	task_lister_free(lister);
	return count;
}

static size_t read_tasks(struct instance *instance, uint32_t variant)
{
	return list_tasks(instance, TASKS_ASYNCIO);
}

static size_t read_greenlets(struct instance *instance, uint32_t variant)
{
	return list_tasks(instance, TASKS_GREENLETS);
}

static const struct reading readings[] = {
	{ 's', read_stacks },	    { 'a', read_async_stacks }, { 'l', read_locals },
	{ 'n', read_thread_names }, { 'p', read_state },	{ 'g', read_collector },
	{ 't', read_tasks },	    { 'e', read_greenlets },	{ 'w', read_unnamed_stacks },
};

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	fuzz_silence();
	if (*argc != 4 || strcmp((*argv)[1], "--capture"))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(readings); i++) {
		char *path = xasprintf("%s%c", (*argv)[3], readings[i].key);

		replica_capture(&readings[i], (int)strtol((*argv)[2], NULL, 10), path);
		free(path);
	}
	exit(0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (size_t i = 0; size && i < ARRAY_SIZE(readings); i++) {
		if (readings[i].key == (char)data[0]) {
			replica_read(&readings[i], data, size);
			return 0;
		}
	}
	return FUZZ_REJECT;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned int seed)
{
	return replica_mutate(data, size, limit, seed);
}
