#include "runtime/cpython/gc.h"

#include <string.h>
#include <unistd.h>

#include "runtime/cpython/object.h"

#define OFFSET_MAX (1 << 22)
#define STATS_MAX 2048
#define READ_TRIES 1000
#define TRIES_AT_ONCE 8
#define RETRY_US 1000

static const CPYTHON_ROW(struct latency_layout) rows[] = {
#include "runtime/cpython/rows/latency.inc"
};

void cpython_latency_derive(const struct cpython_build *build, struct latency_layout *layout)
{
	cpython_table_read(build, rows, layout);
	if (layout->interpreter_gil > OFFSET_MAX || layout->interpreter_gil % 8)
		layout->interpreter_gil = layout->gil_size = 0;
	if (layout->interpreter_gc > OFFSET_MAX || layout->gc_collecting > OFFSET_MAX ||
	    (layout->interpreter_gc + layout->gc_collecting) % sizeof(int))
		layout->gc_collecting = 0;
}

static address_list interpreters_of(const struct instance *instance)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	address_list interpreters = { 0 };

	cpython_interpreters(&heap, &interpreters);
	return interpreters;
}

uint64_t cpython_gil_at(const struct instance *instance, uint64_t address)
{
	const struct latency_layout *layout = &instance->interpreter->layout.latency;
	uint64_t gil = instance->anchor + layout->runtime_gil;
	address_list interpreters = { 0 };

	if (!layout->runtime_gil && layout->gil_size)
		interpreters = interpreters_of(instance);
	vec_for_each(&interpreters, interpreter) {
		gil = memory_word(&instance->memory, *interpreter + layout->interpreter_gil);
		if (address - gil < layout->gil_size)
			break;
	}
	vec_release(&interpreters);
	return address - gil < layout->gil_size ? gil : 0;
}

static uint64_t collector_of(const struct instance *instance, uint64_t interpreter)
{
	const struct latency_layout *layout = &instance->interpreter->layout.latency;

	return layout->runtime_gc ? instance->anchor + layout->runtime_gc
				  : interpreter + layout->interpreter_gc;
}

/* Those with a collector of their own. */
static address_list collecting_interpreters(const struct instance *instance, bool all)
{
	address_list interpreters = interpreters_of(instance);

	if (!all || instance->interpreter->layout.latency.runtime_gc)
		interpreters.count = MIN(interpreters.count, 1);
	return interpreters;
}

void cpython_gc_flags(const struct instance *instance, flag_list *flags)
{
	const struct latency_layout *layout = &instance->interpreter->layout.latency;
	address_list interpreters = collecting_interpreters(instance, true);

	vec_for_each(&interpreters, interpreter) {
		uint64_t flag = collector_of(instance, *interpreter) + layout->gc_collecting;
		unsigned int value;

		if (layout->gc_collecting &&
		    !memory_read(&instance->memory, flag, &value, sizeof(value)) && value <= 1)
			vec_push(flags, flag);
	}
	vec_release(&interpreters);
}

/* From 3.15 the last few collections are kept, with their times, in a block of its own. */
static bool has_history(const struct latency_layout *layout)
{
	return layout->young_entries;
}

static uint32_t block_start(const struct latency_layout *layout, int generation)
{
	return generation ? layout->young_size + (generation - 1) * layout->old_size : 0;
}

/* The writer makes the sequence number odd while it is at work. */
static int read_sequenced(const struct instance *instance, uint64_t address, uint8_t *stats)
{
	const struct latency_layout *layout = &instance->interpreter->layout.latency;
	const struct memory *memory = &instance->memory;
	uint64_t sequence = address + layout->stats_sequence;
	uint32_t before, inside, after;
	int err;

	err = memory_read(memory, sequence, &before, sizeof(before));
	err = err ?: memory_read(memory, address, stats, layout->stats_size);
	err = err ?: memory_read(memory, sequence, &after, sizeof(after));
	if (err)
		return err;
	memcpy(&inside, stats + layout->stats_sequence, sizeof(inside));
	return before % 2 || inside != before || after != before ? -EAGAIN : 0;
}

/* Without one, two readings that agree are the best that can be had. */
static int read_twice(const struct instance *instance, uint64_t address, uint8_t *stats)
{
	size_t size = instance->interpreter->layout.latency.stats_size;
	uint8_t again[STATS_MAX];
	int err = memory_read(&instance->memory, address, stats, size);

	err = err ?: memory_read(&instance->memory, address, again, size);
	return err ?: memcmp(stats, again, size) ? -EAGAIN : 0;
}

static int read_stats(const struct instance *instance, uint64_t interpreter, uint8_t *stats)
{
	const struct latency_layout *layout = &instance->interpreter->layout.latency;
	uint64_t address = collector_of(instance, interpreter) + layout->gc_stats;
	int err = -EAGAIN;

	if (has_history(layout))
		address = memory_word(&instance->memory, address);
	for (int tries = 0; err == -EAGAIN && tries < READ_TRIES; tries++) {
		/* The writer may be waiting for this very CPU. */
		if (tries >= TRIES_AT_ONCE)
			usleep(RETRY_US);
		err = (layout->stats_sequence ? read_sequenced : read_twice)(instance, address,
									     stats);
	}
	return err;
}

static struct gc_record record_of(const struct latency_layout *layout, const uint8_t *entry)
{
	struct gc_record record = { .timed = has_history(layout) };
	struct gc_totals totals = { 0 };

	memcpy(&totals, entry + layout->entry_collections,
	       MIN(sizeof(totals), layout->entry_size - layout->entry_collections));
	record.collections = totals.collections;
	record.collected = totals.collected;
	record.uncollectable = totals.uncollectable;
	if (record.timed) {
		memcpy(&record.start_ns, entry, sizeof(int64_t));
		memcpy(&record.stop_ns, entry + sizeof(int64_t), sizeof(int64_t));
		memcpy(&record.seconds, &totals.duration, sizeof(double));
		record.candidates = totals.candidates;
		record.heap_size = totals.heap_size;
	}
	return record;
}

static int add_records(const struct instance *instance, uint64_t interpreter,
		       gc_record_list *records)
{
	const struct layout *layouts = &instance->interpreter->layout;
	const struct latency_layout *layout = &layouts->latency;
	int64_t id = memory_word(&instance->memory, interpreter + layouts->cpython.interpreter_id);
	uint8_t stats[STATS_MAX];
	int err = read_stats(instance, interpreter, stats);

	for (int generation = 0; !err && generation < GENERATIONS; generation++) {
		const uint8_t *block = stats + block_start(layout, generation);
		size_t entries = (generation ? layout->old_entries : layout->young_entries) ?: 1;

		for (size_t at = 0; at < entries; at++) {
			struct gc_record record =
				record_of(layout, block + at * layout->entry_size);

			record.generation = generation;
			record.interpreter = id;
			vec_push(records, record);
		}
	}
	return err;
}

/* The size that the process itself exports, where it does. */
static uint32_t live_size(const struct instance *instance)
{
	struct cpython_build live = *cpython_build(instance->interpreter);
	struct latency_layout layout;

	if (live.release.minor >= CPYTHON_EXPORTS_SINCE)
		memory_read(&instance->memory, instance->anchor, &live.exports,
			    sizeof(live.exports));
	cpython_table_read(&live, rows, &layout);
	return layout.stats_size;
}

static int check_size(const struct instance *instance, struct error *error)
{
	const struct latency_layout *layout = &instance->interpreter->layout.latency;
	uint32_t expected = layout->stats_sequence ? layout->stats_sequence + sizeof(uint64_t)
						   : block_start(layout, GENERATIONS);
	uint32_t size = layout->stats_size == expected ? live_size(instance) : layout->stats_size;

	if (size == expected && size <= STATS_MAX)
		return 0;
	return error_set(error, -EPROTO,
			 "its statistics are %u bytes long, and this pybpf expects %u\n"
			 "A newer pybpf may know this release.",
			 size, expected);
}

int cpython_gc_stats(const struct instance *instance, bool all_interpreters,
		     gc_record_list *records, struct error *error)
{
	address_list interpreters;
	int err = check_size(instance, error);

	if (err)
		return err;
	interpreters = collecting_interpreters(instance, all_interpreters);
	err = interpreters.count ? 0 : -ENOENT;

	/* Newest first, as CPython lists them. */
	for (size_t at = interpreters.count; at && !err; at--)
		err = add_records(instance, interpreters.items[at - 1], records);
	vec_release(&interpreters);
	if (err == -ENOENT)
		return error_set(error, err, "it has no interpreter yet, or none any more");
	if (err == -EAGAIN)
		return error_set(error, err,
				 "its statistics were being written at each of %d readings\n"
				 "If it is stopped, let it run on.",
				 READ_TRIES);
	return err ? error_set(error, err, "%m") : 0;
}
