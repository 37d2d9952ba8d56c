#include "heap/heap.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "heap/account.h"
#include "runtime/cpython/cpython.h"
#include "target/proc.h"

#define TREE_SHARE 4 /* of the budget; making a report of it takes as much again */
#define WORDS_MIN (1 << 26)
#define CHECKS_MAX 16
#define CHECK_LOOKS 25
#define CHECK_INTERVAL_US 2000

struct heap {
	const struct instance *instance;
	struct heap_layout layout;
	struct space *space;
	struct tree tree;
	uint64_t budget;

	unsigned int walks, checks;
	uint64_t first_ns, last_ns;
	struct walk_totals totals; /* of the last walk, but with the gaps of all */
	struct memory_account first, last;
};

static uint64_t resident_bytes(const struct heap *heap)
{
	struct proc_stat stat = { 0 };

	proc_stat_read(space_thread(heap->space), &stat);
	return stat.resident;
}

static uint64_t available_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "re");
	uint64_t bytes = UINT64_MAX;
	char line[128];

	if (!file)
		return bytes;
	while (fgets(line, sizeof(line), file))
		if (text_starts_with(line, "MemAvailable:"))
			bytes = strtoull(line + strlen("MemAvailable:"), NULL, 10) * 1024;
	fclose(file);
	return bytes;
}

static int check_runtime(const struct process *process, const struct runtime_ops *ops,
			 struct error *error)
{
	if (ops != &cpython_ops)
		return error_set(
			error, -ENOTSUP,
			"cannot walk the heap of pid %d: it runs %s, whose collector moves objects\n"
			"Only CPython's can be walked. `pybpf record --mode faults` shows who touches new memory.",
			process->pid, process->runtime);
	if (process->problem)
		return error_set(error, -ENOTSUP, "cannot walk the heap of pid %d: %s",
				 process->pid, process->problem);
	if (process->traits & TRAIT_UNTESTED)
		return error_set(
			error, -ENOTSUP,
			"cannot walk the heap of pid %d: the objects of CPython %s are not known\n"
			"A newer pybpf may know them.",
			process->pid, process->version);
	return 0;
}

struct heap *heap_open(const struct instance *instance, uint64_t budget, struct error *error)
{
	struct space *space;
	struct heap *heap;

	if (check_runtime(&instance->process, instance->interpreter->ops, error))
		return NULL;
	space = space_open(instance->process.pid);
	if (!space) {
		error_format(error, "cannot read the memory of pid %d: %m%s", instance->process.pid,
			     errno == ESRCH ? "" : "\n" HEAP_PERMISSION_ADVICE);
		return NULL;
	}
	heap = xcalloc(1, sizeof(*heap));
	heap->instance = instance;
	heap->layout = heap_layout_of(instance->interpreter);
	heap->space = space;
	heap->budget = budget
			       ?: MIN(MAX(resident_bytes(heap) / 4, HEAP_BUDGET_MIN),
				      available_bytes() / 2);
	tree_init(&heap->tree, heap->budget / TREE_SHARE);
	return heap;
}

void heap_close(struct heap *heap)
{
	tree_release(&heap->tree);
	space_close(heap->space);
	free(heap);
}

int heap_walk(struct heap *heap, struct error *error)
{
	/* A sound heap takes a few steps for each of its words, so more means cycles of garbage. */
	struct walk_limits limits = { heap->budget - heap->tree.footprint_max,
				      WORDS_MIN + resident_bytes(heap) };
	struct walk_totals before = heap->totals, *totals = &heap->totals;
	int pid = heap->instance->process.pid, err;

	heap->last_ns = clock_now();
	heap->first_ns = heap->first_ns ?: heap->last_ns;
	tree_begin_walk(&heap->tree, heap->walks);
	*totals = walk_heap(heap->instance, heap->space, &heap->tree, limits);
	totals->out_of_memory |= before.out_of_memory;
	totals->out_of_steps |= before.out_of_steps;
	log_debug("pid %d: walked %s objects by %zu paths in %s", pid, count_text(totals->objects),
		  heap->tree.nodes.count, duration_text(clock_now() - heap->last_ns));

	err = account_take(heap->space, &heap->layout, totals, &heap->last);
	if (!heap->walks++)
		heap->first = heap->last;
	if (!space_is_alive(heap->space))
		return error_set(error, -ESRCH,
				 "pid %d exited or called exec before its heap was read", pid);
	return err ? error_set(error, err, "cannot read the mappings of pid %d: %m", pid) : 0;
}

static bool is_alive(struct heap *heap, uint64_t object)
{
	uint64_t words[3];

	if (!heap->layout.references_shared)
		return heap->space->read(heap->space, object, words, 8) && words[0];
	return heap->space->read(heap->space, object, words, sizeof(words)) &&
	       (words[heap->layout.references_local / 8] >> 32 ||
		words[heap->layout.references_shared / 8] >> 2);
}

/* A queue, or a list that a call is building, may have been longer at each walk by chance. */
static bool keeps_its_items(void *context, const struct container *collection, uint64_t length)
{
	struct heap *heap = context;
	int looks = heap->checks++ < CHECKS_MAX ? CHECK_LOOKS : 1;

	for (int look = 0; look < looks; look++) {
		uint64_t now;

		if (look)
			usleep(CHECK_INTERVAL_US);
		if (!heap->space->read(heap->space, collection->length_address, &now, sizeof(now)))
			break;
		if (now < length || !is_alive(heap, collection->object))
			return false;
	}
	return true;
}

static void add_gaps(const struct heap *heap, struct heap_report *report)
{
	const struct walk_totals *totals = &heap->totals;

	if (totals->out_of_memory)
		vec_push(
			&report->gaps,
			xasprintf(
				"the walk stopped at its budget of %s; raise that with --max-memory",
				bytes_text(heap->budget)));
	else if (heap->tree.full)
		vec_push(
			&report->gaps,
			xasprintf(
				"some paths are cut short, to stay within %s; raise that with --max-memory",
				bytes_text(heap->budget)));
	if (totals->out_of_steps)
		vec_push(
			&report->gaps,
			xstrdup("the walk stopped, as it met more references than the process has room for"));
	if (totals->tasks_missing)
		vec_push(&report->gaps, xstrdup("some tasks are missing, as they kept changing"));
	if (totals->greenlets_missing)
		vec_push(&report->gaps,
			 xstrdup("some greenlets are missing; `pybpf tasks` says why"));
}

void heap_report(struct heap *heap, struct heap_report *report)
{
	struct growth_check check = { keeps_its_items, heap };

	*report = (struct heap_report){
		.process = &heap->instance->process,
		.period_ns = heap->last_ns - heap->first_ns,
		.first = heap->first,
		.last = heap->last,
		.reached_bytes = heap->totals.bytes,
		.objects = heap->totals.objects,
		.absent_bytes = heap->totals.absent_bytes,
		.skipped = heap->totals.skipped,
	};
	add_gaps(heap, report);
	holders_report(&heap->tree, heap->walks, &check, report);
}

void heap_stacks(const struct heap *heap, path_fn *emit, void *context)
{
	holders_stacks(&heap->tree, heap->walks > 1, emit, context);
}

bool heap_is_alive(const struct heap *heap)
{
	return space_is_alive(heap->space);
}
