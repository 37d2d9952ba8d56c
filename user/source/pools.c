/* Gives a stack to the CPU samples of threads that run no Python. See pool.h for the rule. */
#include "base/clock.h"
#include "source/pool.h"
#include "source/source.h"

/* A JIT maps code all the time, and a large process's mappings take milliseconds to read. */
static const struct budget_terms map_readings = { .at_once = 16, .per_second = 2 };

struct pooled_process {
	struct pool *pool;
	uint64_t code_pages; /* when its mappings were last read */
	struct budget readings;
};

struct pools {
	struct table processes; /* by pid: those that have native threads */
};

static void *pools_open(struct source_host *host, struct error *error)
{
	return xcalloc(1, sizeof(struct pools));
}

static void process_free(void *item)
{
	pool_free(((struct pooled_process *)item)->pool);
	free(item);
}

static void pools_close(void *source)
{
	table_release(&((struct pools *)source)->processes, process_free);
	free(source);
}

static struct pooled_process *process_get(struct pools *pools, const struct instance *instance)
{
	int pid = instance->process.pid;
	struct pooled_process *process =
		table_find(&pools->processes, hash_number(pid), NULL, NULL);

	if (!process) {
		process = xcalloc(1, sizeof(*process));
		process->pool = pool_new(pid, instance->program);
		table_insert(&pools->processes, hash_number(pid), process);
	}
	return process;
}

/* 0 if the record has no scan of a stack. */
static uint64_t code_pages_of(const struct raw_sample *raw)
{
	for (uint32_t at = raw->length; at; at--)
		if (WORD_TAG(raw->words[at - 1]) == WORD_CODE_PAGES)
			return WORD_VALUE(raw->words[at - 1]);
	return 0;
}

/* A process that has exited keeps the mappings that it was last seen with. */
static void read_maps(struct pooled_process *process, const struct instance *instance,
		      uint64_t code_pages)
{
	mapping_list maps = { 0 };

	if (code_pages == process->code_pages || !budget_remains(&process->readings, map_readings))
		return;
	process->readings.spent++;
	process->code_pages = code_pages;
	if (!maps_read(instance->process.pid, MAPS_ALL, &maps) && maps.count)
		pool_set_maps(process->pool, &maps, instance->anchor);
	maps_release(&maps);
}

static void pools_inspect(void *source, struct source_record *record)
{
	const struct raw_sample *raw = record->raw;
	struct pooled_process *process;
	uint64_t code_pages;

	if (raw->trigger != TRIGGER_CALLER && raw->trigger != TRIGGER_SURVEY &&
	    !(raw->flags & SAMPLE_SCANNED))
		return;
	process = process_get(source, record->instance);
	code_pages = code_pages_of(raw);
	if (code_pages)
		read_maps(process, record->instance, code_pages);
	pool_take(process->pool, raw, &record->sample.stack);
}

static void pools_process_ended(void *source, struct instance *instance)
{
	struct table *processes = &((struct pools *)source)->processes;
	uint64_t hash = hash_number(instance->process.pid);
	struct pooled_process *process = table_find(processes, hash, NULL, NULL);

	if (process) {
		table_remove(processes, hash, process);
		process_free(process);
	}
}

const struct source_ops source_pools = {
	.open = pools_open,
	.close = pools_close,
	.inspect = pools_inspect,
	.process_ended = pools_process_ended,
};
